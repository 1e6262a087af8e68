package admin

import (
	"regexp"
	"strings"

	"github.com/leveret-mq/leveret/internal/broker/ladder"
)

// role is what Leveret uses a queue for. That decides what can harm it.
type role int

const (
	roleWork     role = iota
	roleRetry         // A fixed back-off waits here.
	roleErrors        // An error queue, or the undeliverable one.
	rolePause         // It holds a pause.
	roleSchedule      // It holds a schedule's last tick.
	roleHandover      // It holds what a single-active consumer leaves for the next.
	roleLevel         // A level of the delay ladder.
	roleLanding       // It is between the ladder and one destination.
	roleSink          // It drops all that it gets.
)

// levelPattern matches what follows the prefix in the name of a level of any set.
const levelPattern = `(\` + ladder.HighSuffix + `|\` + ladder.TripleSuffix + `)?\.[0-9]{2}`

var levelName = regexp.MustCompile("^" + levelPattern + "$")

// ladderRole returns the role of a queue, and whether it is part of the ladder.
func ladderRole(prefix, name string) (role, bool) {
	rest, ours := strings.CutPrefix(name, prefix)
	switch {
	case levelName.MatchString(rest):
		return roleLevel, ours
	case rest == ladder.UndeliverableSuffix:
		return roleErrors, ours
	case rest == ".sink", rest == ".drain":
		return roleSink, ours
	}
	hash, landing := strings.CutPrefix(rest, landingInfix)
	return roleLanding, ours && landing && !strings.Contains(hash, ".")
}

const schedulePrefix = "leveret.schedule."

// landingInfix is what follows the prefix in the name of each landing queue.
const landingInfix = ".to."
