package why

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/api/validate/content"

	"github.com/flyball-io/flyball/internal/cli/output"
	"github.com/flyball-io/flyball/internal/cli/status"
	"github.com/flyball-io/flyball/internal/cli/why/diagnosis"
	"github.com/flyball-io/flyball/internal/engine/loop"
	"github.com/flyball-io/flyball/internal/frontend/flags"
)

// whyTimeout bounds one question. What has not been read by then is reported as unknown.
const whyTimeout = time.Minute

// Command returns `flyball why`.
func Command() *cobra.Command {
	var cluster flags.Cluster
	var format output.Flag
	var namespace string
	var expected func() (loop.Slice, error)
	cmd := &cobra.Command{
		Use:   "why KIND/NAME",
		Short: "Show what an object is waiting for, and what to do about it",
		Long: `Follow what an object owns, its graph's nodes and its copies in member clusters down to the cause.
It only reads the API, so it also works where kube-controller-manager or kro runs the controllers.

The exit status is 0 if the object is healthy, 2 if it is waiting or has failed, 3 if that could not
be told, and 1 for a mistake in the question.`,
		Example: `  flyball why deploy/web -n shop
  flyball why namespace old -o json`,
		RunE: func(cmd *cobra.Command, args []string) error {
			q, err := question(args)
			if err != nil {
				return err
			}
			config, err := cluster.REST()
			if err != nil {
				return err
			}
			q.Namespace = namespace
			if namespace == "" {
				q.Namespace, _, err = cluster.Loader().Namespace()
				if err != nil {
					return fmt.Errorf("--kubeconfig: %w", err)
				}
			}
			if problems := content.IsDNS1123Label(q.Namespace); len(problems) > 0 {
				return fmt.Errorf("--namespace: %q is not the name of a namespace", q.Namespace)
			}
			q.Expected, err = expected()
			if err != nil {
				return err
			}
			ctx, cancel := context.WithTimeout(cmd.Context(), whyTimeout)
			defer cancel()
			answer, err := Explain(ctx, config, q)
			if err != nil {
				return err
			}
			out := cmd.OutOrStdout()
			if err := output.Print(out, format, answer, func(p *output.Page, f diagnosis.Finding) { p.WriteString(Text(f, takesColor(out))) }); err != nil {
				return err
			}
			return exitStatuses[answer.State]
		},
	}
	cluster.Add(cmd.Flags())
	cmd.Flags().StringVarP(&namespace, "namespace", "n", "", "namespace of the object; by default the context's")
	expected = status.AddLeaseNamespace(cmd)
	format.Add(cmd, "text", "json")
	return cmd
}

var exitStatuses = map[diagnosis.State]error{diagnosis.Waiting: output.ExitStatus(2), diagnosis.Failed: output.ExitStatus(2), diagnosis.Unknown: output.ExitStatus(3)}

// question takes KIND/NAME or KIND NAME.
func question(args []string) (Question, error) {
	kind, name, _ := strings.Cut(strings.Join(args, "/"), "/")
	if kind == "" || name == "" || len(content.IsPathSegmentName(name)) > 0 {
		return Question{}, errors.New("name one object as KIND/NAME, such as deploy/web")
	}
	return Question{Kind: kind, Name: name}, nil
}

// takesColor reports whether w is a terminal whose user has not declined colour.
func takesColor(w io.Writer) bool {
	file, ok := w.(*os.File)
	if !ok || os.Getenv("NO_COLOR") != "" || os.Getenv("TERM") == "dumb" {
		return false
	}
	info, err := file.Stat()
	return err == nil && info.Mode()&os.ModeCharDevice != 0
}
