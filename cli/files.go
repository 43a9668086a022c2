package cli

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"os"

	"subfleet/api/wire"
	"subfleet/spec"
)

type fileArgument struct {
	File string `arg:"" help:"A YAML or JSON file, or - for standard input."`
}

// read returns the file as it is, so that the API's errors name its own lines.
func (f fileArgument) read(s *Session) ([]byte, error) {
	source := s.in
	if f.File != "-" {
		file, err := os.Open(f.File)
		if err != nil {
			return nil, failf(exitFailed, "%s", err)
		}
		defer file.Close()
		source = file
	}
	content, err := io.ReadAll(io.LimitReader(source, spec.MaxFileBytes+1))
	if err != nil {
		return nil, failf(exitFailed, "%s", err)
	}
	if len(content) > spec.MaxFileBytes {
		return nil, failf(exitInvalid, "%s is over the limit of %d MiB; split it", f.File, spec.MaxFileBytes>>20)
	}
	return content, nil
}

func (f fileArgument) upload(ctx context.Context, s *Session, r request) (answer []byte, err error) {
	if r.body, err = f.read(s); err != nil {
		return nil, err
	}
	return s.send(ctx, r)
}

// importScope is what an import and its preview share.
type importScope struct {
	fileArgument
	Set   string `placeholder:"NAME" help:"Make the file's objects part of this set."`
	Prune bool   `help:"Delete the set's objects that the file no longer holds."`
}

func (c importScope) apply(ctx context.Context, s *Session, dryRun, restart bool) (wire.Report, error) {
	answer, err := c.upload(ctx, s, post("import").with("set", c.Set).withFlag("prune", c.Prune).withFlag("dryRun", dryRun).withFlag("restart", restart))
	if err != nil {
		return wire.Report{}, err
	}
	if err := show(s, answer, reportTable); err != nil {
		return wire.Report{}, err
	}
	return decode[wire.Report](answer)
}

func reportTable(t *table, report wire.Report) {
	for _, change := range report.Changes {
		line := fmt.Sprintf("%s %s %s", change.Action, change.Kind, change.ID)
		if change.Restart {
			line += " (started)"
		}
		t.row(line)
		for _, difference := range change.Differences {
			t.row(fmt.Sprintf("    %s: %s -> %s", difference.Path,
				cmp.Or(string(difference.Before), "(unset)"), cmp.Or(string(difference.After), "(unset)")))
		}
	}
	warningRows(t, report.Warnings)
	summary := "%d changed, %d unchanged"
	if report.DryRun {
		summary = "%d to change, %d unchanged"
		if report.NeedsRestart {
			summary += "; the import needs --restart"
		}
	}
	t.row(fmt.Sprintf(summary, len(report.Changes), report.Unchanged))
}

func warningRows(t *table, warnings []wire.Warning) {
	for _, warning := range warnings {
		t.row(fmt.Sprintf("warning: subscriber %s: %s", warning.Subscriber, warning.Message))
	}
}

type importCommand struct {
	importScope
	Restart bool `help:"Allow changes to started subscribers."`
	DryRun  bool `help:"Only show the changes."`
}

func (c *importCommand) Run(ctx context.Context, s *Session) error {
	_, err := c.apply(ctx, s, c.DryRun, c.Restart)
	return err
}

type diffCommand struct{ importScope }

func (c *diffCommand) Run(ctx context.Context, s *Session) error {
	report, err := c.apply(ctx, s, true, false)
	if err == nil && len(report.Changes) > 0 {
		return failf(exitDifferent, "the fleet differs from %s", c.File)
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
	fileArgument
	Connect bool `help:"The file is one subscriber in JSON: also have a worker connect to its broker."`
}

func (c *validateCommand) Run(ctx context.Context, s *Session) error {
	if !c.Connect {
		answer, err := c.upload(ctx, s, post("import").withFlag("dryRun", true))
		if err != nil {
			return err
		}
		return show(s, answer, func(t *table, report wire.Report) {
			warningRows(t, report.Warnings)
			t.row(c.File + " is valid")
		})
	}
	return c.connect(ctx, s)
}

func (c *validateCommand) connect(ctx context.Context, s *Session) (err error) {
	probe := post(subscribers, "validate").withFlag("connect", true)
	if probe.body, err = c.read(s); err != nil {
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
