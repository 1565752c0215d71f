token: made-up-secret
