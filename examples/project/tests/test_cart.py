from shop.cart import total


def test_total_includes_tax():
    assert total([(250, 2), (500, 1)]) == 1200
