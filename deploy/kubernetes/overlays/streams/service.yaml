apiVersion: v1
kind: Service
metadata:
  name: evenstep
spec:
  # A name for each pod, such as evenstep-0.evenstep. Balancing would scatter a series' readings over the shards.
  clusterIP: None
  # A sender retries a 503 at once, where it might cache the absence of a name.
  publishNotReadyAddresses: true
