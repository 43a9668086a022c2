# Example rules for Prometheus's rule_files. They expect the scrape jobs
# subfleet-api and subfleet-worker. docs/observability.md explains each alert.
groups:
  - name: subfleet-subscribers
    rules:
      - alert: SubfleetSubscriberStalled
        expr: max by (subscriber) (subfleet_subscriber_phase{phase="stalled"}) == 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "The backlog of {{ $labels.subscriber }} does not move."
          description: "Its state gives the reason, and the messages that block it."

      - alert: SubfleetSubscriberNotConsuming
        expr: max by (subscriber) (subfleet_subscriber_phase{phase=~"retrying|starting"}) == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.subscriber }} has waited five minutes for its broker or its handler."
          description: "Its state gives the last error."

      - alert: SubfleetSubscribersWithoutWorker
        expr: max by (namespace) (subfleet_subscribers{phase="pending"}) > 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $value }} subscribers of {{ $labels.namespace }} wait for a worker."
          description: "Their states say what no worker has."

      - alert: SubfleetSubscriberFailed
        expr: max by (subscriber, reason) (subfleet_subscriber_down{phase="failed"}) == 1
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.subscriber }} has failed ({{ $labels.reason }}), and stays stopped."
          description: "Its state says what went wrong. Mend that, and start it."

      - alert: SubfleetSubscriberStoppedByHandler
        expr: max by (subscriber) (subfleet_subscriber_down{reason="stoppedByHandler"}) == 1
        labels: {severity: warning}
        annotations:
          summary: "The handler of {{ $labels.subscriber }} has stopped it."
          description: "It stays stopped until somebody starts it."

      - alert: SubfleetBacklogGrowing
        expr: |
          sum by (subscriber) (subfleet_subscriber_lag_messages) > 10000
          and sum by (subscriber) (deriv(subfleet_subscriber_lag_messages[10m])) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.subscriber }} is {{ $value | humanize }} messages behind, and falls further."
          description: "Raise delivery.concurrency, turn on batches, or speed the handler up."

      - alert: SubfleetKeysBlocked
        expr: sum by (subscriber) (subfleet_subscriber_blocked_keys) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.subscriber }} has {{ $value | humanize }} keys that a failing message holds."
          description: "Read its parked messages. Mend the handler, or skip them."

      - alert: SubfleetMessageHeld
        expr: max by (subscriber) (subfleet_subscriber_oldest_unacknowledged_seconds) > 900
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.subscriber }} has held a message for {{ $value | humanizeDuration }}."
          description: "See blocked in its state. Mend the handler, or skip the message."

      - alert: SubfleetDeadLetters
        expr: time() - max by (subscriber) (subfleet_subscriber_last_dead_letter_timestamp_seconds) < 600
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.subscriber }} has new dead letters."
          description: "List them by cause, mend that, and redrive them."

      # A loss is often found as a replica starts. Its series then begins above zero,
      # which increase does not count.
      - alert: SubfleetMessagesLost
        expr: |
          sum by (subscriber) (
            increase(subfleet_subscriber_messages_total{outcome="lost"}[10m]) > 0
            or subfleet_subscriber_messages_total{outcome="lost"} > 0
            unless subfleet_subscriber_messages_total{outcome="lost"} offset 10m
          )
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.subscriber }} lost messages before they were delivered."
          description: "Its warning gives the cause, such as the broker's retention."

  - name: subfleet-nodes
    rules:
      - alert: SubfleetNoWorker
        expr: absent(subfleet_worker_lease_held == 1)
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "No worker holds a lock in PostgreSQL."
          description: "Check that workers run, and that they reach the database."

      - alert: SubfleetNodeDown
        expr: up{job=~"subfleet-.*"} == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} does not answer."
          description: "Other workers take over a lost worker's subscribers, if they can run them."

      - alert: SubfleetWorkerWithoutDatabase
        expr: subfleet_worker_lease_held == 0
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has no lock in PostgreSQL, and takes no subscribers."
          description: "Its log says why."

      - alert: SubfleetWorkerLosesItsLock
        expr: increase(subfleet_worker_leases_lost_total[30m]) > 2
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} keeps losing its lock, which may repeat messages."
          description: "Look for CPU starvation on the worker, or a poor path to PostgreSQL."

      - alert: SubfleetAPIErrors
        expr: |
          sum by (instance) (rate(subfleet_api_requests_total{status=~"5.."}[5m]))
          / sum by (instance) (rate(subfleet_api_requests_total[5m])) > 0.05
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} fails {{ $value | humanizePercentage }} of its requests."
          description: "Its log says why. Delivery does not depend on API nodes."
