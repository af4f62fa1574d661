"""Decayed sums of clicks and impressions for each entity, and the features made from them."""
