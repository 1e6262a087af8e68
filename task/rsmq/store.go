package rsmq

import (
	"context"
	"fmt"
	"time"

	"github.com/redis/go-redis/v9"
)

const (
	batchTasks = 256
	batchBytes = 4 << 20

	// A received task is hidden for its queue's "vt" seconds, held to these bounds:
	// long enough to publish it, and short enough that a crash delays it little.
	leastHidden, mostHidden = 2, 60
)

// store reads rsmq's layout in Redis. A queue is a sorted set of ids, scored by
// the millisecond at which each is visible, and a hash with the queue's settings,
// each message's body under its id, and its counters under id:rc and id:fr.
type store struct {
	redis     *redis.Client
	namespace string
}

// receiveScript hides the messages that are due, and returns each id and body.
// It keeps rsmq's counters, for other tools that read the queue.
var receiveScript = redis.NewScript(`
local schedule, hash = KEYS[1], KEYS[2]
local now, room = tonumber(ARGV[1]), tonumber(ARGV[3])
local seconds = tonumber(redis.call('HGET', hash, 'vt')) or 0
local visible = now + 1000 * math.min(math.max(seconds, tonumber(ARGV[4])), tonumber(ARGV[5]))
local taken = {}
for _, id in ipairs(redis.call('ZRANGEBYSCORE', schedule, '-inf', ARGV[1], 'LIMIT', 0, ARGV[2])) do
	local body = redis.call('HGET', hash, id)
	if body then
		redis.call('ZADD', schedule, visible, id)
		redis.call('HINCRBY', hash, id .. ':rc', 1)
		redis.call('HSETNX', hash, id .. ':fr', ARGV[1])
		taken[#taken + 1] = id
		taken[#taken + 1] = body
		room = room - #body
		if room <= 0 then break end
	else
		redis.call('ZREM', schedule, id)
	end
end
if #taken > 0 then redis.call('HINCRBY', hash, 'totalrecv', #taken / 2) end
return taken
`)

func (s store) keys(queue string) (schedule, hash string) {
	schedule = s.namespace + ":" + queue
	return schedule, schedule + ":Q"
}

// now returns the server's time, by which rsmq schedules.
func (s store) now(ctx context.Context) (time.Time, error) {
	now, err := s.redis.Time(ctx).Result()
	if err != nil {
		return now, fmt.Errorf("reach Redis: %w", err)
	}
	return now, nil
}

func (s store) receive(ctx context.Context, queue string, now time.Time) (ids []string, bodies [][]byte, _ error) {
	schedule, hash := s.keys(queue)
	pairs, err := receiveScript.Run(ctx, s.redis, []string{schedule, hash},
		now.UnixMilli(), batchTasks, batchBytes, leastHidden, mostHidden).StringSlice()
	if err != nil {
		return nil, nil, fmt.Errorf("receive from Redis: %w", err)
	}
	for ; len(pairs) >= 2; pairs = pairs[2:] {
		ids, bodies = append(ids, pairs[0]), append(bodies, []byte(pairs[1]))
	}
	return ids, bodies, nil
}

func (s store) remove(ctx context.Context, queue string, ids []string) error {
	if len(ids) == 0 {
		return nil
	}
	schedule, hash := s.keys(queue)
	var fields []string
	for _, id := range ids {
		fields = append(fields, id, id+":rc", id+":fr")
	}
	_, err := s.redis.TxPipelined(ctx, func(tx redis.Pipeliner) error {
		tx.ZRem(ctx, schedule, ids)
		tx.HDel(ctx, hash, fields...)
		return nil
	})
	if err != nil {
		return fmt.Errorf("delete from Redis, so some tasks will run twice: %w", err)
	}
	return nil
}
