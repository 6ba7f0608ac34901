"""From a run and its matched claims to the facts that rules see."""
