"""Message passing: encoding an entity from the vectors of those that it is linked to."""
