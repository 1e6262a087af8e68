package monitoring

import "github.com/prometheus/client_golang/prometheus"

// outboxMetrics are the metrics of outbox relays. Each replica reports the whole table.
type outboxMetrics struct{ up, due, age, delayed, setAside *prometheus.GaugeVec }

func newOutboxMetrics(r *registration) outboxMetrics {
	return outboxMetrics{
		up:       r.gauge("outbox_up", "1 if the relay's last count of the outbox worked, and 0 if not, or if a writer found no relay.", "outbox"),
		due:      r.gauge("outbox_backlog", "Rows that are due and not yet sent.", "outbox"),
		age:      r.gauge("outbox_oldest_age_seconds", "How long the oldest of those rows has been due.", "outbox"),
		delayed:  r.gauge("outbox_delayed", "Rows that wait for their delay.", "outbox"),
		setAside: r.gauge("outbox_set_aside", "Rows that the broker refused.", "outbox"),
	}
}

func (m outboxMetrics) observe(e *Event) {
	name, up := label(e.Name), 1.0
	for gauge, value := range map[*prometheus.GaugeVec]float64{
		m.due: float64(e.Count), m.age: e.Duration.Seconds(), m.delayed: float64(e.Delayed), m.setAside: float64(e.SetAside),
	} {
		if e.Err == nil {
			gauge.WithLabelValues(name).Set(value)
		} else { // Zero, or the last value, would pass for a fact.
			gauge.DeleteLabelValues(name)
			up = 0
		}
	}
	m.up.WithLabelValues(name).Set(up)
}
