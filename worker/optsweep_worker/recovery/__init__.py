"""Takes runs back from slots that have died, frozen or passed a deadline."""
