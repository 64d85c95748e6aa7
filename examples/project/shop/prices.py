TAX_PERCENT = 20


def with_tax(cents):
    # TODO: round half to even
    return cents + cents * TAX_PERCENT // 100
