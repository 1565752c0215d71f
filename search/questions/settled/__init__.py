"""Do the claims hold? Seeds are added until each of them is settled."""
