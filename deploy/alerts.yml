groups:
  - name: leveret
    rules:
      - record: queue:leveret_failures:ratio_rate5m
        expr: |
          sum by (queue) (rate(leveret_messages_total{result=~"retry|timeout|error|panic"}[5m]))
            / sum by (queue) (rate(leveret_messages_total[5m]))

      - alert: LeveretFailureRateGrowing
        # A queue that was idle or absent an hour ago has no ratio then, and alerts.
        expr: |
          queue:leveret_failures:ratio_rate5m > 0.05
            unless queue:leveret_failures:ratio_rate5m <= 2 * queue:leveret_failures:ratio_rate5m offset 1h
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "{{ $value | humanizePercentage }} of runs on {{ $labels.queue }} fail, over twice the share of an hour ago."

      - alert: LeveretMessagesParked
        expr: sum by (queue) (increase(leveret_messages_parked_total[15m])) > 0
        labels:
          severity: warning
        annotations:
          summary: "Messages of {{ $labels.queue }} were parked. See them with leveret errors list."

      - alert: LeveretHandlersStuck
        expr: leveret_handlers_stuck > 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "Handlers of {{ $labels.queue }} ignore their timeout and hold workers."

      - alert: LeveretConnectionLost
        expr: sum without (state) (leveret_connection_state{state=~"connecting|reconnecting"}) > 0
        for: 1m
        labels:
          severity: critical
        annotations:
          summary: "The {{ $labels.socket }} socket of {{ $labels.connection }} cannot reach the broker."

      - alert: LeveretConnectionBlocked
        expr: leveret_connection_state{state="blocked"} > 0
        for: 1m
        labels:
          severity: critical
        annotations:
          summary: "The broker has a memory or disk alarm, and takes no messages from {{ $labels.connection }}."

      - alert: LeveretBreakerOpen
        expr: max by (queue) (leveret_breaker_open) > 0
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: "The breaker of {{ $labels.queue }} is open: its handlers keep failing, and its messages wait."

      - alert: LeveretWorkHeld
        expr: max by (queue, cause) (leveret_consumers_held{cause!~"paused|breaker"}) > 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "A consumer of {{ $labels.queue }} holds work back, for the cause {{ $labels.cause }}. Its log says more."

      - alert: LeveretQueueLeftPaused
        expr: max by (queue) (leveret_consumers_held{cause="paused"}) > 0
        for: 6h
        labels:
          severity: info
        annotations:
          summary: "{{ $labels.queue }} has been paused for 6 hours. See why with leveret status."

      - alert: LeveretScheduleFailing
        expr: sum by (schedule) (increase(leveret_schedule_ticks_total{result="error"}[2m])) > 0
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: "The schedule {{ $labels.schedule }} cannot publish its tick."

      - alert: LeveretOutboxBehind
        # Every replica reports the same table.
        expr: max by (outbox) (leveret_outbox_oldest_age_seconds) > 60
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: "The oldest row of the outbox {{ $labels.outbox }} has been due for {{ $value | humanizeDuration }}."

      - alert: LeveretOutboxRowsSetAside
        expr: max by (outbox) (leveret_outbox_set_aside) > 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "The broker refuses rows of the outbox {{ $labels.outbox }}. See them with leveret outbox list."

      - alert: LeveretOutboxUnknown
        expr: max by (outbox) (leveret_outbox_up) == 0
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: "No relay counts the outbox {{ $labels.outbox }}. Does one run, and is its database up?"

      - alert: LeveretOutboxRelayGone
        # It ends by itself a day after an outbox is retired.
        expr: max by (outbox) (max_over_time(leveret_outbox_up[1d])) unless max by (outbox) (leveret_outbox_up)
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: "No relay of the outbox {{ $labels.outbox }} runs any more, so its rows are not sent."
