package catalog

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"subfleet/api/wire"
	"subfleet/db"
	"subfleet/db/ask"
)

// Only a worker can judge its rules on destinations, since it has the secret files
// that may hold an address, and names may resolve differently there.

const (
	// obstacleTimeout leaves a busy worker time. A frozen one loses its lock sooner, which ends the question.
	obstacleTimeout = 10 * time.Second
	// obstacleBatchBytes keeps a question well within what can be sent.
	obstacleBatchBytes = ask.MaxBytes / 4
)

// WorkerToAsk returns an active worker that meets the needs, or ask.ErrNoWorker. It prefers one
// whose rules allow the config's destinations; those of the handler count only if it is to be called.
func (c *Catalog) WorkerToAsk(ctx context.Context, needs []string, config json.RawMessage, callsHandler bool) (ask.Worker, error) {
	asker := ask.NewAsker(db.New(c.pool))
	able, err := asker.AllAble(ctx, needs)
	if err != nil {
		return ask.Worker{}, err
	} else if len(able) == 0 {
		return ask.Worker{}, ask.ErrNoWorker
	} else if len(able) == 1 {
		return able[0], nil
	}
	for _, worker := range able {
		question := wire.ObstaclesQuestion{Configs: []json.RawMessage{config}, WithoutHandler: !callsHandler}
		if obstacles, err := askObstacles(ctx, asker, worker, question); err == nil && obstacles[0] == "" {
			return worker, nil
		}
	}
	// This one will name the rule when it connects.
	return able[0], nil
}

// forbiddenMoves returns, by id, a rule in the way of each subscriber that every
// worker to which it could move would refuse.
func (c *Catalog) forbiddenMoves(ctx context.Context, rows []db.PreviewDrainRow) (map[string]string, error) {
	asker := ask.NewAsker(db.New(c.pool))
	active, err := asker.AllAble(ctx, nil)
	if err != nil {
		return nil, err
	}
	// The order makes the same fleet give the same answer.
	slices.SortFunc(active, func(a, b ask.Worker) int { return int(a.ID - b.ID) })
	active = slices.DeleteFunc(active, func(worker ask.Worker) bool { return !worker.HasRules })
	isFree := func(id int32) bool {
		return !slices.ContainsFunc(active, func(worker ask.Worker) bool { return worker.ID == id })
	}
	doubtful := slices.DeleteFunc(slices.Clone(rows), func(row db.PreviewDrainRow) bool { return slices.ContainsFunc(row.Homes, isFree) })
	forbidden, allowed := map[string]string{}, map[string]bool{}
	for _, worker := range active {
		var ids []string
		var question wire.ObstaclesQuestion
		for _, row := range doubtful {
			if !allowed[row.ID] && slices.Contains(row.Homes, worker.ID) {
				ids, question.Configs = append(ids, row.ID), append(question.Configs, row.Config)
			}
		}
		obstacles, err := askObstacles(ctx, asker, worker, question)
		if err != nil {
			return nil, refuse(Stale, "the worker %s could not say what its rules on destinations allow: %s; try again", worker.Name, err)
		}
		for i, id := range ids {
			if allowed[id] = obstacles[i] == ""; allowed[id] {
				delete(forbidden, id)
			} else {
				forbidden[id] = fmt.Sprintf("on %s, %s", worker.Name, obstacles[i])
			}
		}
	}
	return forbidden, nil
}

// askObstacles returns one answer for each config.
func askObstacles(ctx context.Context, asker *ask.Asker, worker ask.Worker, question wire.ObstaclesQuestion) (obstacles []string, err error) {
	if !worker.HasRules {
		return make([]string, len(question.Configs)), nil
	}
	for rest := question.Configs; len(rest) > 0; {
		n := 0
		for size := 0; n < len(rest) && size < obstacleBatchBytes; n++ {
			size += len(rest[n])
		}
		question.Configs, rest = rest[:n], rest[n:]
		asking, cancel := context.WithTimeout(ctx, obstacleTimeout)
		answers, err := wire.AskObstacles.AskOne(asking, asker, worker, question)
		cancel()
		if err != nil {
			return nil, err
		} else if len(answers) != n {
			return nil, errors.New("its answer is incomplete")
		}
		obstacles = append(obstacles, answers...)
	}
	return obstacles, nil
}
