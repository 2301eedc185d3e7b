"""From a result to text or JSON. Nothing is printed here."""
