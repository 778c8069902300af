# Every Argos process reports totals for the installation, so aggregate instances with max(), not sum().
groups:
  - name: argos
    rules:
      - alert: ArgosDown
        expr: absent(up{job="argos"} == 1)
        for: 1m
        labels: {severity: critical}
        annotations: {summary: "No Argos process responds, or none can reach the database."}
      - alert: ArgosBrokerDown
        expr: max(argos_broker_up) == 0
        for: 1m
        labels: {severity: critical}
        annotations: {summary: "RabbitMQ does not respond. Events wait in the outbox."}
      - alert: ArgosOutboxAgeing
        expr: max(argos_outbox_age_seconds) > 60
        for: 2m
        labels: {severity: warning}
        annotations: {summary: "An event has waited {{ $value | humanizeDuration }} to be published."}
      - alert: ArgosQueueUnattended
        expr: max by (queue) (argos_queue_ready) > 0 and max by (queue) (argos_queue_consumers) == 0
        for: 2m
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.queue }} has messages and no consumer."}
      - alert: ArgosConsumerLagging
        expr: >-
          max by (queue) (rate(argos_consumer_lag_seconds_sum[5m]) / rate(argos_consumer_lag_seconds_count[5m])) > 30
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.queue }} is {{ $value | humanizeDuration }} behind."}
      - alert: ArgosMessagesQuarantined
        expr: max by (queue) (argos_queue_dead) > 0
        labels: {severity: warning}
        annotations: {summary: "{{ $value }} messages from {{ $labels.queue }} are in its dead-letter queue."}
      - alert: ArgosMessagesUnroutable
        expr: max(argos_unroutable_messages) > 0
        labels: {severity: warning}
        annotations: {summary: "{{ $value }} messages were not routed to any queue."}
