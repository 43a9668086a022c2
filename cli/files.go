package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"

	"subfleet/api/wire"
	"subfleet/internal/setting"
	"subfleet/spec"
)

// importScope is what an import and its preview share.
type importScope struct {
	bundleArguments
	Set      string `placeholder:"NAME" help:"Make the files' objects part of this set."`
	Prune    bool   `help:"Delete the set's objects that the files no longer hold."`
	TakeOver bool   `env:"-" help:"Allow changes to the objects of other sets."`
}

func (b bundleArguments) upload(ctx context.Context, s *Session, r request) ([]byte, error) {
	bundle, err := b.read(s)
	if err != nil {
		return nil, err
	}
	return sendJSON(ctx, s, r, bundle)
}

func importRequest(dryRun bool) request { return post("import", "files").withFlag("dryRun", dryRun) }

func (c importScope) apply(ctx context.Context, s *Session, r request) (wire.Report, error) {
	answer, err := c.upload(ctx, s, r.with("set", c.Set).withFlag("prune", c.Prune).withFlag("takeOver", c.TakeOver))
	if err != nil {
		return wire.Report{}, err
	}
	return showReport(s, answer)
}

func showReport(s *Session, answer []byte) (wire.Report, error) {
	if err := show(s, answer, reportTable); err != nil {
		return wire.Report{}, err
	}
	return decode[wire.Report](answer)
}

func differenceRows(t *table, differences []spec.Difference) {
	for _, difference := range differences {
		path := difference.Path
		if difference.Inherited {
			path += " (inherited)"
		}
		t.row(fmt.Sprintf("    %s: %s -> %s", path,
			cmp.Or(string(difference.Before), "(unset)"), cmp.Or(string(difference.After), "(unset)")))
	}
}

func reportTable(t *table, report wire.Report) {
	for _, change := range report.Changes {
		line := fmt.Sprintf("%s %s %s", change.Action, change.Kind, change.ID)
		if change.Restart {
			line += " (started)"
		}
		t.row(line)
		differenceRows(t, change.Differences)
		for _, queue := range change.Discards {
			t.row(fmt.Sprintf("    discards the queue on %s, with %d waiting", queue.Topic, queue.Messages))
		}
		if len(change.Reaches) > 0 {
			t.row("    restarts " + strings.Join(change.Reaches, ", "))
		}
	}
	warningRows(t, report.Warnings)
	if report.SecretsUncompared {
		t.row("note: secrets, the paths of URLs and private expressions were not compared, since that needs ADMIN")
	}
	summary := "%d changed, %d unchanged"
	if report.DryRun {
		summary = "%d to change, %d unchanged"
		if report.NeedsRestart {
			summary += "; this needs --restart"
		}
	}
	t.row(fmt.Sprintf(summary, len(report.Changes), report.Unchanged))
}

func warningRows(t *table, warnings []wire.Warning) {
	for _, warning := range warnings {
		t.row(fmt.Sprintf("warning: subscriber %s: %s", warning.Subscriber, warning.Message))
	}
}

type planFlag struct {
	Plan *string `env:"-" help:"Do just what the diff or dry run with this plan showed, or nothing."`
}

func (p planFlag) tie(r request) request {
	if p.Plan != nil {
		// An empty one, as from a shell variable that is not set, is refused by the API.
		r.query.Set("plan", *p.Plan)
	}
	return r
}

type importCommand struct {
	importScope
	Restart bool `help:"Allow changes to started subscribers."`
	DryRun  bool `help:"Only show the changes."`
	planFlag
	DiscardMore bool `env:"-" help:"With --plan: the bus queues that it discards may hold more messages than it showed."`
	waitFlags
}

func (c *importCommand) Run(ctx context.Context, s *Session) error {
	report, err := c.apply(ctx, s, c.tie(importRequest(c.DryRun)).withFlag("restart", c.Restart).withFlag("discardMore", c.DiscardMore))
	if err != nil || c.DryRun {
		return err
	}
	return c.awaitRunning(ctx, s, report)
}

type diffCommand struct{ importScope }

func (c *diffCommand) Run(ctx context.Context, s *Session) error {
	report, err := c.apply(ctx, s, importRequest(true))
	if err == nil && len(report.Changes) > 0 {
		s.notef("To apply just this, import with --plan %s", report.Plan)
		return failf(exitDifferent, "the fleet differs from %s", c.names())
	}
	return err
}

type exportCommand struct {
	Set string `placeholder:"NAME" env:"-" help:"Only this set's objects."`
}

func (c *exportCommand) Run(ctx context.Context, s *Session) error {
	if s.format == "json" {
		return failf(exitInvalid, "an export is YAML; `subfleet get -o json` gives JSON, with secrets masked")
	}
	file, err := s.send(ctx, get("export").with("set", c.Set))
	if err != nil {
		return err
	}
	_, err = s.out.Write(file)
	return err
}

type validateCommand struct {
	bundleArguments
	Offline bool `xor:"reach" help:"Ask no server. The files must then hold the configurations that they reference."`
	Connect bool `xor:"reach" help:"The file is one subscriber in JSON: also have a worker connect to its broker."`
}

func (c *validateCommand) Run(ctx context.Context, s *Session) (err error) {
	var answer []byte
	switch {
	case c.Connect:
		return c.connect(ctx, s)
	case c.Offline:
		answer, err = []byte(`{"valid": true}`), c.checkOffline(s)
	default:
		answer, err = c.upload(ctx, s, importRequest(true))
	}
	if err != nil {
		return err
	}
	return show(s, answer, func(t *table, report wire.Report) {
		warningRows(t, report.Warnings)
		t.row(c.names() + " is valid")
	})
}

func (c *validateCommand) checkOffline(s *Session) error {
	bundle, err := c.read(s)
	if err != nil {
		return err
	}
	file, err := bundle.Parse()
	if err == nil {
		file.PlaceIn(s.namespace)
		err = file.CheckOffline()
	}
	if problems, atFault := errors.AsType[setting.Problems](err); atFault {
		return refusal(wire.Error{Status: http.StatusBadRequest, Message: problems.Error(), Problems: problems})
	}
	return err
}

func (c *validateCommand) connect(ctx context.Context, s *Session) (err error) {
	probe := post(subscribers, "validate").withFlag("connect", true)
	if len(c.Paths) > 1 || len(c.Var)+len(c.VarFile) > 0 {
		return failf(exitInvalid, "--connect takes one file, and no variables")
	}
	if probe.body, err = s.readFile(c.Paths[0]); err != nil {
		return err
	}
	if file, err := spec.ParseFile(probe.body); err == nil && len(file.Subscribers) > 0 {
		return failf(exitInvalid, "--connect takes one subscriber in JSON, not a file to import; import it with startOnCreation: false, "+
			"then run: subfleet get ID -o json | subfleet validate - --connect")
	}
	answer, err := s.send(ctx, probe)
	if err != nil {
		return err
	}
	validation, err := decode[wire.Validation](answer)
	if err != nil {
		return err
	}
	connection := cmp.Or(validation.Connection, &wire.Connection{})
	if err := show(s, answer, func(t *table, _ wire.Validation) {
		warningRows(t, validation.Warnings)
		t.field("It would start at", connection.Position)
	}); err != nil || validation.Valid {
		return err
	}
	return failf(exitFailed, "the document is valid, and the connection failed: %s", connection.Error)
}

type resealCommand struct{}

func (*resealCommand) Run(ctx context.Context, s *Session) error {
	return sendAndShow(ctx, s, post("reseal"), func(t *table, resealed wire.Resealed) {
		t.field("Key", resealed.Key)
		t.field("Secrets resealed", number(resealed.Secrets))
	})
}
