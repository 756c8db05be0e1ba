"""Training of the routing model, which ranks doctors."""
