"""All that `certified` rests on. No other package can give that verdict."""
