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

  - name: each kind of hold has its own alert, and a pause is given hours
    interval: 1m
    input_series:
      - series: leveret_breaker_open{queue="q"}
        values: 0 1 0 1+0x10
      - series: leveret_consumers_held{queue="q", cause="breaker"}
        values: 0 1 0 1+0x10
      - series: leveret_consumers_held{queue="q", cause="storage"}
        values: 0 1 0 1+0x10
      - series: leveret_consumers_held{queue="q", cause="paused"}
        values: 1+0x370
    alert_rule_test:
      - { eval_time: 7m, alertname: LeveretBreakerOpen }
      - { eval_time: 7m, alertname: LeveretWorkHeld }
      - { eval_time: 5h, alertname: LeveretQueueLeftPaused }
      - eval_time: 9m
        alertname: LeveretBreakerOpen
        exp_alerts:
          - exp_labels: { queue: q, severity: critical }
            exp_annotations:
              summary: "The breaker of q is open: its handlers keep failing, and its messages wait."
      - eval_time: 9m
        alertname: LeveretWorkHeld
        exp_alerts:
          - exp_labels: { queue: q, cause: storage, severity: warning }
            exp_annotations:
              summary: "A consumer of q holds work back, for the cause storage. Its log says more."
      - eval_time: 365m
        alertname: LeveretQueueLeftPaused
        exp_alerts:
          - exp_labels: { queue: q, severity: info }
            exp_annotations:
              summary: "q has been paused for 6 hours. See why with leveret status."

  - name: only a schedule that keeps failing alerts
    interval: 1m
    input_series:
      - series: leveret_schedule_ticks_total{schedule="once", result="error"}
        values: 0 1+0x10
      - series: leveret_schedule_ticks_total{schedule="nightly", result="error"}
        values: 0+2x11
    alert_rule_test:
      - eval_time: 7m
        alertname: LeveretScheduleFailing
        exp_alerts:
          - exp_labels: { schedule: nightly, severity: critical }
            exp_annotations:
              summary: "The schedule nightly cannot publish its tick."

  - name: an outbox alerts once for all its relays, and when none can count it
    interval: 1m
    input_series:
      - series: leveret_outbox_oldest_age_seconds{outbox="o", instance="a"}
        values: 0+60x10
      - series: leveret_outbox_oldest_age_seconds{outbox="o", instance="b"}
        values: 0+60x10
      - series: leveret_outbox_set_aside{outbox="o", instance="a"}
        values: 0 2+0x9
      - series: leveret_outbox_up{outbox="o", instance="a"}
        values: 1+0x10 0+0x5
      - series: leveret_outbox_up{outbox="o", instance="b"}
        values: 0+0x16
    alert_rule_test:
      - { eval_time: 5m, alertname: LeveretOutboxBehind }
      - { eval_time: 5m, alertname: LeveretOutboxRowsSetAside }
      - { eval_time: 10m, alertname: LeveretOutboxUnknown }
      - eval_time: 10m
        alertname: LeveretOutboxBehind
        exp_alerts:
          - exp_labels: { outbox: o, severity: critical }
            exp_annotations:
              summary: "The oldest row of the outbox o has been due for 10m 0s."
      - eval_time: 10m
        alertname: LeveretOutboxRowsSetAside
        exp_alerts:
          - exp_labels: { outbox: o, severity: warning }
            exp_annotations:
              summary: "The broker refuses rows of the outbox o. See them with leveret outbox list."
      - eval_time: 14m
        alertname: LeveretOutboxUnknown
        exp_alerts:
          - exp_labels: { outbox: o, severity: critical }
            exp_annotations:
              summary: "No relay counts the outbox o. Does one run, and is its database up?"

  - name: an outbox alerts when its last relay has gone, and not when one replaces another
    interval: 1m
    input_series:
      - series: leveret_outbox_up{outbox="gone", instance="a"}
        values: 1 1 1 stale
      - series: leveret_outbox_up{outbox="deployed", instance="a"}
        values: 1 1 1 stale
      - series: leveret_outbox_up{outbox="deployed", instance="b"}
        values: _x4 1+0x10
    alert_rule_test:
      - { eval_time: 4m, alertname: LeveretOutboxRelayGone }
      - eval_time: 6m
        alertname: LeveretOutboxRelayGone
        exp_alerts:
          - exp_labels: { outbox: gone, severity: critical }
            exp_annotations:
              summary: "No relay of the outbox gone runs any more, so its rows are not sent."
