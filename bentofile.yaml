# The Bento holds neither a model nor the package: `bentoml serve clicklift:latest` runs where clicklift is
# installed, and follows the champion of CLICKLIFT_WORKSPACE. infra/images/Dockerfile builds the service's image.
service: clicklift.serving.service:Clicklift
description: Predicts and ranks ads with the champion of a clicklift workspace.
include: [/constraints.txt]
python:
  lock_packages: false
