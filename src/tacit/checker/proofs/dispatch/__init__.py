"""A call or an attribute, sent to the right rule by the kind of its value. It knows no syntax."""
