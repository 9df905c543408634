# Alerts show at http://localhost:9093. To be paged, give the receiver a `slack_configs`, `email_configs` or the like.
route:
  receiver: default
  # One page for a fault that shows in many series at once.
  group_by: [alertname, stream]

receivers:
  - name: default
