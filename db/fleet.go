package db

import (
	"context"
	"fmt"
	"regexp"
	"strings"

	"github.com/jackc/pgx/v5/pgxpool"
)

// Without underscores, a name at a broker shows where the fleet's name ends.
var fleetNameForm = regexp.MustCompile(`^[A-Za-z0-9-]{1,32}$`)

// NameFleet stores the fleet's name, or checks it against the stored one. An
// empty name accepts whatever is stored.
func NameFleet(ctx context.Context, pool *pgxpool.Pool, name string) error {
	if name == "" {
		return nil
	}
	if !fleetNameForm.MatchString(name) {
		return fmt.Errorf("--fleet-name %.40q must be 1 to 32 letters, digits and hyphens", name)
	}
	return InTransaction(ctx, pool, func(q *Queries) error {
		named, err := q.NameFleet(ctx, name)
		if err != nil {
			return fmt.Errorf("storing --fleet-name: %w", err)
		}
		if named > 0 {
			return applyFleetName(ctx, q)
		}
		fleet, err := q.GetFleet(ctx)
		if err == nil && fleet.Name != name {
			return fmt.Errorf("--fleet-name is %q, but this database's fleet is named %q, and brokers keep its positions under that name; correct the flag or leave it out", name, fleet.Name)
		}
		return err
	})
}

func applyFleetName(ctx context.Context, q *Queries) error {
	// A subscriber that is being created now would not get the name among its needs.
	if err := q.LockSubscribersAgainstWrites(ctx); err != nil {
		return err
	}
	reading, err := q.ListStartedSubscribersThatHaveRead(ctx)
	if err != nil {
		return err
	}
	if len(reading) > 0 {
		return fmt.Errorf("--fleet-name changes the names at brokers, so subscribers that have read messages (such as %s) would lose their positions and begin again at startFrom; stop them first to accept that", strings.Join(reading, ", "))
	}
	return q.RestartUnderFleetName(ctx)
}
