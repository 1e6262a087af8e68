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
	perSecond = "msg/s"
)

var (
	plain = design{channelEach: true, prefetch: 10}
	tuned = design{prefetch: 500}
)

func suite() []work { return slices.Concat(headline(), tools(), wide(), memory()) }

func headline() []work {
	drain, storm := backlog{load: load{n: 100000}}, backlog{load: load{n: 30000}, storm: true}
	slowStorm := storm
	slowStorm.n = 10000
	batches, slowBatches := publishing{load{n: 60000}, 1, 1000}, publishing{load{n: 4000}, 1, 1000}
	return []work{
		{name: "Consume a backlog", unit: perSecond, charted: true, contenders: []contender{
			drain.by(us, readLeveret),
			drain.by(usWithFx, readLeveretFx),
			drain.by("plain design", plain.read),
			drain.by("amqp091-go, prefetch 500", tuned.read),
			drain.by("watermill-amqp, tuned", readWatermill),
			drain.by("the limit: no acks", design{noAck: true}.read),
		}},
		{name: "Retry storm", unit: perSecond, charted: true, contenders: []contender{
			storm.by(us, readLeveret), slowStorm.by("plain design", plain.read),
		}},
		charted(publish("Publish, 64 callers", publishing{load{n: 40000}, 64, 1})),
		{name: "Publish, batches of 1,000", unit: perSecond, charted: true, contenders: []contender{
			batches.by(us, writeLeveret), batches.by("amqp091-go, pipelined", writeAMQP), slowBatches.by("watermill-amqp, pooled", writeWatermill),
		}},
		publish("Publish, 1 caller", publishing{load{n: 3000}, 1, 1}),
		{name: "Idle publish to handler", unit: "µs", smaller: true, slices: 4, contenders: []contender{
			idleLatency(us, writeLeveret, readLeveret),
			idleLatency("amqp091-go", writeAMQP, tuned.read),
			idleLatency("watermill-amqp", writeWatermill, readWatermill),
		}},
		{name: "50,000 mixed delays", unit: "ms late, 99th percentile", smaller: true, rounds: 3, contenders: []contender{{us, delayAccuracy}}},
	}
}

func tools() []work {
	const n = 100000
	batches := publishing{load{n: n}, 1, 1000}.by("library, batches of 1,000", writeLeveret)
	return []work{
		{name: "HTTP tasks, 32 at once", unit: perSecond, charted: true, contenders: []contender{
			calling(us, callLeveret), calling("leveret work", callCommand), calling("asynq", callAsynq), calling("the limit: no queue", callDirectly),
		}},
		{name: "Send a file of 100,000 tasks", unit: perSecond, contenders: []contender{sendFile(n), batches}},
		{name: "Replay 100,000", unit: perSecond, contenders: []contender{
			replaying("leveret errors replay", n, n, "--all"), batches,
			replaying("the same, only the last matching", n, 1, "--id", fmt.Sprint(n-1)),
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
