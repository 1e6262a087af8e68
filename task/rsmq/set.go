package rsmq

import (
	"context"
	"fmt"

	"github.com/redis/go-redis/v9"
)

// maxSetSize is far above what a worker takes. It keeps the wrong key, of a set
// with millions of members, from being fetched every few seconds.
const maxSetSize = 10_000

// QueueSet returns a task.WorkerConfig.QueueSource that reads the Redis SET at key.
func QueueSet(client *redis.Client, key string) func(context.Context) ([]string, error) {
	return func(ctx context.Context) (names []string, err error) {
		size, err := client.SCard(ctx, key).Result()
		if err == nil && size > maxSetSize {
			err = fmt.Errorf("it has %d members, too many to be queues", size)
		}
		if err == nil {
			names, err = client.SMembers(ctx, key).Result()
		}
		if err != nil {
			return nil, fmt.Errorf("read the Redis SET %q: %w", key, err)
		}
		return names, nil
	}
}
