"""Whether honest runs stay verified on releases of the clients that the code was not fitted to."""
