"""How much of a parameter is enough?"""
