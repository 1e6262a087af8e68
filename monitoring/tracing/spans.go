package tracing

import (
	"cmp"
	"net/url"
	"strconv"
	"strings"

	"go.opentelemetry.io/otel/attribute"
	semconv "go.opentelemetry.io/otel/semconv/v1.41.0"
	"go.opentelemetry.io/otel/trace"

	"github.com/leveret-mq/leveret/monitoring"
)

// The attributes for which the conventions have no name.
const (
	attemptKey = attribute.Key("leveret.attempt")
	reasonKey  = attribute.Key("leveret.reason")
	delayKey   = attribute.Key("leveret.delay_ms")
)

// description is a span that has yet to start. Its name comes from configuration
// alone: routing keys, which may each be unique, go in attributes.
type description struct {
	name       string
	kind       trace.SpanKind
	attributes []attribute.KeyValue
}

func sendSpan(op *monitoring.Operation) description {
	d := messagingSpan("publish", cmp.Or(op.Exchange, op.Queue, op.Key), semconv.MessagingOperationTypeSend, trace.SpanKindProducer)
	d.addMessage(op)
	return d
}

func processSpan(op *monitoring.Operation) description {
	d := messagingSpan("process", op.Queue, semconv.MessagingOperationTypeProcess, trace.SpanKindConsumer)
	d.addMessage(op)
	d.attributes = append(d.attributes, attemptKey.Int(op.Attempt))
	return d
}

func settleSpan(e *monitoring.Event) description {
	operation, detail := "retry", delayKey.Int64(e.Delay.Milliseconds())
	if e.Parked {
		operation, detail = "park", reasonKey.String(string(e.Reason))
	} else if e.Kind == monitoring.Snooze {
		operation = "snooze"
	}
	d := messagingSpan(operation, e.Queue, semconv.MessagingOperationTypeSettle, trace.SpanKindClient)
	d.addText(semconv.MessagingMessageIDKey, e.ID)
	d.attributes = append(d.attributes, detail)
	return d
}

// requestSpan names only the host: a task's path and query often hold secrets.
func requestSpan(op *monitoring.Operation) description {
	d := description{name: op.Method, kind: trace.SpanKindClient}
	address := url.URL{Host: op.Host}
	d.addText(semconv.HTTPRequestMethodKey, op.Method)
	d.addText(semconv.ServerAddressKey, address.Hostname())
	if port, err := strconv.Atoi(address.Port()); err == nil {
		d.attributes = append(d.attributes, semconv.ServerPort(port))
	}
	return d
}

func messagingSpan(operation, destination string, kind attribute.KeyValue, spanKind trace.SpanKind) description {
	d := description{name: operation + " " + destination, kind: spanKind}
	d.attributes = append(make([]attribute.KeyValue, 0, 10), semconv.MessagingSystemRabbitMQ, semconv.MessagingOperationName(operation), kind)
	d.addText(semconv.MessagingDestinationNameKey, destination)
	return d
}

func (d *description) addMessage(op *monitoring.Operation) {
	d.addText(semconv.MessagingRabbitMQDestinationRoutingKeyKey, op.Key)
	d.addText(semconv.MessagingMessageIDKey, op.ID)
	d.addText(semconv.MessagingMessageConversationIDKey, op.CorrelationID)
	d.attributes = append(d.attributes, semconv.MessagingMessageBodySize(op.Size))
}

// addText makes value valid UTF-8, or an exporter would drop its whole batch.
func (d *description) addText(key attribute.Key, value string) {
	if value != "" {
		d.attributes = append(d.attributes, key.String(strings.ToValidUTF8(value, "\uFFFD")))
	}
}
