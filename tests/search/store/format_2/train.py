import sys

with open("scale.txt") as file:
    print("score:", float(sys.argv[1]) * float(file.read()))
