"""The ways in which updates and acting are made fast. `choice.choose` decides among them."""
