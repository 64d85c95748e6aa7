from tacit.redaction import Redactor


class Blanker(Redactor):
    blank_text = Redactor.text
