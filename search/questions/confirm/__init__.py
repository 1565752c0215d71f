"""How good are the best configs on seeds that the search never saw?"""
