"""What DeepWordMatch and DeepCharMatch (Edizel et al., 2017) share: all but what their tokens are."""
