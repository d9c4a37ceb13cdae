"""From a spec to a plan and its units. Every fault that can be found without GPU time is found here."""
