"""What programs call: `identify`, `identify_many`, `Identified` and `Client`."""
