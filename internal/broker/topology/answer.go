package topology

import (
	"errors"
	"regexp"
	"slices"
	"strconv"
	"strings"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/leveret-mq/leveret/internal/amqp/link"
)

// The broker cuts a reason at 255 bytes, so with long names only its start is there.
var (
	inequivalent = regexp.MustCompile(`PRECONDITION_FAILED - inequivalent arg '([^']+)'( for queue)?`)
	currentValue = regexp.MustCompile(` but current is (?:(none)|'(.*)'|the value '(.*)' of type '(\w+)')$`)
)

// difference is the first argument in which a queue is not as it was declared.
type difference struct {
	name  string
	known bool // The broker said what the queue has.
	value any  // Nil if the queue lacks the argument.
}

func preconditionOf(err error) string {
	if reply, ok := errors.AsType[*amqp.Error](err); ok && reply.Code == amqp.PreconditionFailed {
		return reply.Reason
	}
	return ""
}

func differenceIn(err error) (_ difference, differs bool) {
	reason := preconditionOf(err)
	name := inequivalent.FindStringSubmatch(reason)
	if name == nil {
		return difference{}, false
	}
	current := currentValue.FindStringSubmatch(reason)
	diff := difference{name: name[1], known: current != nil}
	if current == nil || current[1] != "" {
		return diff, true
	}
	value, kind := current[2]+current[3], current[4]
	switch number, err := strconv.ParseInt(value, 10, 64); {
	case kind == "bool":
		diff.value = value == "true"
	case kind != "" && kind != "longstr" && err == nil:
		diff.value = number
	default:
		diff.value = value
	}
	return diff, true
}

// MayAutoDelete says that the queue may go with its last consumer. The broker names
// only the first difference, so one in durability can hide that.
func (f *Found) MayAutoDelete() bool {
	return f.Queue == Foreign && slices.ContainsFunc(f.Refusals, func(refusal string) bool {
		name := inequivalent.FindStringSubmatch(refusal)
		return name != nil && name[2] != "" && (name[1] == "auto_delete" || name[1] == "durable")
	})
}

func isInvalidArgument(err error, name string) bool {
	return strings.Contains(preconditionOf(err), "invalid arg '"+name+"'")
}

// NotAllowed reports whether a declaration failed for a reason that trying again
// will not mend: the user's permissions or the vhost's limit of queues. A user
// who may not even ask for a queue learns that it is missing only by binding it.
func NotAllowed(err error) bool {
	return link.Refused(err, amqp.AccessRefused) || link.Refused(err, amqp.PreconditionFailed) || link.Refused(err, amqp.NotFound)
}

func presenceOf(passive error) (Presence, error) {
	switch {
	case passive == nil:
		return Present, nil
	case link.Refused(passive, amqp.NotFound):
		return Absent, nil
	case link.Refused(passive, amqp.AccessRefused):
		return Hidden, nil
	}
	return Absent, passive
}

// lacksSingleActive reports whether a queue that exists is known to serve several
// consumers at once. The broker names one difference at a time, so declare is
// called with more and more of the queue's own arguments, until that one comes up.
func lacksSingleActive(declare func(amqp.Table) error) bool {
	const mostArguments = 20
	args := amqp.Table{argSingleActive: true}
	for range mostArguments {
		diff, differs := differenceIn(declare(args))
		if diff.name == argSingleActive {
			return true
		}
		if !differs || !diff.known || !strings.HasPrefix(diff.name, "x-") || args[diff.name] == diff.value {
			break
		}
		args[diff.name] = diff.value
		if diff.value == nil {
			delete(args, diff.name)
		}
	}
	return false
}
