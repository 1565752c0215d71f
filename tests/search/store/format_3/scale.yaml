scale: 2
