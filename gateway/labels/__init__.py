"""Tables of labelled images, as training and evaluation read them."""
