package main

import (
	"fmt"
	"slices"
	"time"

	"github.com/leveret-mq/leveret/consumer"
)

const (
	us        = "Leveret"
	usWithFx  = "Leveret with fx"
	usPacked  = "Leveret, packed"
	perSecond = "msg/s"
)

var (
	plain = design{channelEach: true, prefetch: 10}
	tuned = design{prefetch: 500}
)

func suite() []work {
	return slices.Concat(headline(), deadHostWorks(), outboxWorks(), delays(), tools(), wide(), shapes(), settings(), fxWorks(), operating(), schedules(), memory())
}

// headline is sized so that three rounds fit into ten minutes on two cores.
func headline() []work { return slices.Concat(consuming(), writing(), handlers(), httpTasks()) }

func consuming() []work {
	drain, storm := backlog{load: load{n: 100000}}, backlog{load: load{n: 30000}, storm: true}
	return []work{
		{name: "Consume a backlog", unit: perSecond, charted: true, contenders: []contender{
			drain.by(us, readLeveret),
			backlog{load: load{n: 400000}, packed: true}.by(usPacked, readLeveret),
			drain.of(40000).by("plain design", plain.read),
			drain.by("amqp091-go, prefetch 500", tuned.read),
			drain.by("watermill-amqp, tuned", readWatermill),
			drain.by("the limit: no acks", design{noAck: true}.read),
		}},
		{name: "Retry storm", unit: perSecond, charted: true, contenders: []contender{
			storm.by(us, readLeveret), storm.of(6000).by("plain design", plain.read),
		}},
	}
}

func writing() []work {
	batches := func(n int) publishing { return publishing{load{n: n}, 1, 1000} }
	crowd, lone := publishing{load{n: 40000}, 64, 1}, publishing{load{n: 1000}, 1, 1}
	return []work{
		alsoPacked(charted(publish("Publish, 64 callers", crowd)), publishing{load{n: 80000}, 64, 1}.by(usPacked, writePacked)),
		{name: "Publish, batches of 1,000", unit: perSecond, charted: true, contenders: []contender{
			batches(60000).by(us, writeLeveret), batches(300000).by(usPacked, writePacked),
			batches(60000).by("amqp091-go, pipelined", writeAMQP), batches(3000).by("watermill-amqp, pooled", writeWatermill),
		}},
		{name: "Publish batches and consume together", unit: perSecond, contenders: []contender{
			batches(60000).through(us, writeLeveret, readLeveret), batches(300000).through(usPacked, writePacked, readLeveret),
		}},
		alsoPacked(work{name: "Publish, 1 caller", unit: perSecond, slices: 2, contenders: publish("", lone).contenders}, lone.by(usPacked, writePacked)),
		{name: "Idle publish to handler", unit: "µs", smaller: true, slices: 3, contenders: []contender{
			idleLatency(us, writeLeveret, readLeveret),
			idleLatency(usPacked, writePacked, readLeveret),
			idleLatency("amqp091-go", writeAMQP, tuned.read),
			idleLatency("watermill-amqp", writeWatermill, readWatermill),
		}},
	}
}

func alsoPacked(w work, packed contender) work {
	w.contenders = slices.Insert(w.contenders, 1, packed)
	return w
}

func delays() []work {
	return []work{
		{name: "Delays", unit: perSecond, contenders: []contender{
			delaying("Leveret, 1 s: one stop", time.Second), delaying("Leveret, 1.875 s: two", 1875*time.Millisecond),
			delaying("Leveret, 2.625 s: three", 2625*time.Millisecond),
		}},
		{name: "50,000 mixed delays", unit: "ms late, 99th percentile", smaller: true, rounds: 3, contenders: []contender{{us, delayAccuracy}}},
	}
}

func httpTasks() []work {
	return []work{{name: "HTTP tasks, 32 at once", unit: perSecond, charted: true, contenders: []contender{
		calling(us, callLeveret), calling("leveret work", callCommand), calling("asynq", callAsynq), calling("the limit: no queue", callDirectly),
	}}}
}

func tools() []work {
	const n = 100000
	calls := publishing{load{n: n}, 1, 1000}
	batches := calls.by("library, batches of 1,000", writeLeveret)
	return []work{
		{name: "Send a file of 100,000 tasks", unit: perSecond, contenders: []contender{sendFile(n), batches}},
		{name: "Replay 100,000", unit: perSecond, contenders: []contender{
			replaying("leveret errors replay", n, n, "--all"), batches,
			calls.through("the same, while a consumer reads them", writeLeveret, readLeveret),
			replaying("a replay with only the last matching", n, 1, "--id", fmt.Sprint(n-1)),
		}},
	}
}

func memory() []work {
	sizes := func(name string, measure func(n int) contender) work {
		return work{name: name, unit: "MiB of live heap", smaller: true, rounds: 3, contenders: []contender{measure(1000000), measure(100000)}}
	}
	replay := sizes("Memory in a replay", replayMemory)
	replay.rounds = 1
	return []work{sizes("Memory over a backlog", drainMemory), sizes("Memory at a blocked broker", blockedMemory), replay}
}

func wide() (all []work) {
	for _, variant := range []struct {
		name             string
		consume, publish int
		load
	}{
		{"1 KiB", 50000, 20000, load{size: 1 << 10}},
		{"64 KiB", 3000, 2000, load{size: 64 << 10}},
		{"1 MiB", 200, 512, load{size: 1 << 20}},
		{"classic queue", 100000, 30000, load{kind: consumer.Classic}},
		{"TLS", 50000, 20000, load{via: func(l *lab) target { return l.secure }}},
		{"5 ms each way", 50000, 8000, load{via: func(l *lab) target { return l.distant }}},
	} {
		reads, writes := variant.load, variant.load
		reads.n, writes.n = variant.consume, variant.publish
		all = append(all, consume("Consume, "+variant.name, backlog{load: reads}), publish("Publish, 64 callers, "+variant.name, publishing{writes, 64, 1}))
	}
	for _, b := range []backlog{
		{load: load{n: 50000}, each: time.Millisecond, workers: 64},
		{load: load{n: 50000}, each: time.Millisecond, workers: 1000},
		{load: load{n: 3200}, each: 50 * time.Millisecond, workers: 64},
		{load: load{n: 40000}, each: 50 * time.Millisecond, workers: 1000},
	} {
		all = append(all, consume(fmt.Sprintf("Handlers of %v, %d workers", b.each, b.workers), b))
	}
	kib := func(c crowdCost) float64 { return c.memoryKiB }
	idle := many("idle memory", "KiB", kib)
	idle.contenders = slices.Insert(idle.contenders, 2, crowd("Leveret without Prometheus", readUnmonitored, kib))
	return append(all,
		many("start", "ms", func(c crowdCost) float64 { return c.startMillis }),
		many("stop", "ms", func(c crowdCost) float64 { return c.stopMillis }),
		idle,
	)
}

func charted(w work) work {
	w.charted = true
	return w
}

func consume(name string, b backlog) work {
	return work{name: name, unit: perSecond, contenders: []contender{
		b.by(us, readLeveret), b.by("amqp091-go, prefetch 500+", tuned.read), b.by("watermill-amqp, tuned", readWatermill),
	}}
}

func publish(name string, p publishing) work {
	return work{name: name, unit: perSecond, contenders: []contender{
		p.by(us, writeLeveret), p.by("amqp091-go, shared channel", writeAMQP), p.by("watermill-amqp, pooled", writeWatermill),
	}}
}

func many(what, unit string, pick func(crowdCost) float64) work {
	return work{name: "100 consumers, " + what, unit: unit, smaller: true, rounds: 3, contenders: []contender{
		crowd(us, readLeveret, pick), crowd(usWithFx, readLeveretFx, pick),
		crowd("amqp091-go", tuned.read, pick), crowd("watermill-amqp", readWatermill, pick),
	}}
}
