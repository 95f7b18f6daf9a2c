package rollout

import (
	"context"
	"errors"
	"strings"

	"k8s.io/apimachinery/pkg/api/validate/content"

	"github.com/flyball-io/flyball/internal/cli/output"
)

// subject is an object that is rolled out in stages. Each edit says on the page what it has done, and is started over
// if it returns a conflict.
type subject interface {
	status(context.Context) (report, error)
	pause(context.Context, *output.Page) error
	resume(context.Context, *output.Page) error
	approve(context.Context, *output.Page, *choice) error
	undo(context.Context, *output.Page, *choice) error
}

// choice is the flags of approve and undo. revision is 0 if the user names none.
type choice struct {
	revision int64
	dryRun   bool
}

// report is where a rollout stands. It is printed as JSON too.
type report interface {
	// progress returns the lines that are printed, each when it is new, while the rollout is followed.
	progress() []string
	text(*output.Page)
	// underWay reports whether the rollout goes on by itself.
	underWay() bool
	// exitStatus is nil, stopped or unfinished.
	exitStatus() error
}

// subjectNamed takes KIND/NAME or KIND NAME.
func subjectNamed(args []string) (kind, name string, _ error) {
	kind, name, _ = strings.Cut(strings.Join(args, "/"), "/")
	if kind == "" || name == "" || len(content.IsPathSegmentName(name)) > 0 {
		return "", "", errors.New("name one object as KIND/NAME, such as rgd/webapp or deployment/web")
	}
	return kind, name, nil
}
