# For Prometheus' own config: an entry for each shard. A series always goes to the same one.
remote_write:
  - url: http://evenstep-0.evenstep.evenstep-streams:8000/v1/streams/prometheus/api/v1/write
    write_relabel_configs:
      - &watched {source_labels: [__name__], regex: "watched:.*", action: keep}
      # Add any other label that tells many of your series apart.
      - &hash {source_labels: [__name__, job, instance], modulus: 2, target_label: __tmp_shard, action: hashmod}
      - {source_labels: [__tmp_shard], regex: "0", action: keep}
      - &tidy {regex: __tmp_shard, action: labeldrop}
  - url: http://evenstep-1.evenstep.evenstep-streams:8000/v1/streams/prometheus/api/v1/write
    write_relabel_configs:
      - *watched
      - *hash
      - {source_labels: [__tmp_shard], regex: "1", action: keep}
      - *tidy
