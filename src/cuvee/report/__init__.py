"""The HTML reports. They only display stored results."""
