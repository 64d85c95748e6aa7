from shop.prices import with_tax


def total(items):
    # TODO: apply discount codes
    return with_tax(sum(price * count for price, count in items))
