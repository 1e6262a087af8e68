rule_files:
  - alerts.yml

tests:
  - name: a failure rate alerts when it grows, and not when it has always been so
    interval: 1m
    input_series:
      - series: leveret_messages_total{queue="growing", result="success"}
        values: 0+100x90 9050+50x30
      - series: leveret_messages_total{queue="growing", result="retry"}
        values: 0+0x90 50+50x30
      - series: leveret_messages_total{queue="steady", result="success"}
        values: 0+80x120
      - series: leveret_messages_total{queue="steady", result="timeout"}
        values: 0+20x120
    alert_rule_test:
      - { eval_time: 90m, alertname: LeveretFailureRateGrowing }
      - eval_time: 110m
        alertname: LeveretFailureRateGrowing
        exp_alerts:
          - exp_labels: { queue: growing, severity: warning }
            exp_annotations:
              summary: 50% of runs on growing fail, over twice the share of an hour ago.

  - name: the first parked message alerts
    interval: 1m
    input_series:
      - series: leveret_messages_parked_total{queue="q", reason="error"}
        values: 0+0x5 1+0x30
    alert_rule_test:
      - { eval_time: 5m, alertname: LeveretMessagesParked }
      - eval_time: 7m
        alertname: LeveretMessagesParked
        exp_alerts:
          - exp_labels: { queue: q, severity: warning }
            exp_annotations:
              summary: Messages of q were parked. See them with leveret errors list.

  - name: only a handler that stays stuck alerts
    interval: 1m
    input_series:
      - series: leveret_handlers_stuck{queue="q"}
        values: 0 1 1 0 1+0x10
    alert_rule_test:
      - { eval_time: 7m, alertname: LeveretHandlersStuck }
      - eval_time: 10m
        alertname: LeveretHandlersStuck
        exp_alerts:
          - exp_labels: { queue: q, severity: warning }
            exp_annotations:
              summary: Handlers of q ignore their timeout and hold workers.

  - name: a socket alerts while it is down or blocked
    interval: 1m
    input_series:
      - series: leveret_connection_state{connection="mailer", socket="publish", state="connected"}
        values: 1 1 0 0 0 1 0 0 0
      - series: leveret_connection_state{connection="mailer", socket="publish", state="reconnecting"}
        values: 0 0 1 1 1 0 0 0 0
      - series: leveret_connection_state{connection="mailer", socket="publish", state="blocked"}
        values: 0 0 0 0 0 0 1 1 1
    alert_rule_test:
      - { eval_time: 1m, alertname: LeveretConnectionLost }
      - eval_time: 4m
        alertname: LeveretConnectionLost
        exp_alerts:
          - exp_labels: { connection: mailer, socket: publish, severity: critical }
            exp_annotations:
              summary: The publish socket of mailer cannot reach the broker.
      - { eval_time: 8m, alertname: LeveretConnectionLost }
      - eval_time: 8m
        alertname: LeveretConnectionBlocked
        exp_alerts:
          - exp_labels: { connection: mailer, socket: publish, state: blocked, severity: critical }
            exp_annotations:
              summary: The broker has a memory or disk alarm, and takes no messages from mailer.
