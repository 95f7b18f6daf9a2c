// Package get is `flyball get`, which lists objects across the members.
package get

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"sync"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/flyball-io/flyball/internal/cli/fleet"
	"github.com/flyball-io/flyball/internal/cli/output"
)

// grace is how long the rows of the first member wait for those of the others, so that they line up.
const grace = time.Second

type options struct {
	fleet fleet.Flags
	query
	format
	ignoreNotFound bool
}

// Command returns `flyball get`.
func Command() *cobra.Command {
	var o options
	cmd := &cobra.Command{
		Use:   "get (TYPE[,TYPE...] [NAME...] | TYPE/NAME...)",
		Short: "List objects in every member, as kubectl get does in one",
		Long: `List objects in every member, as kubectl get does in one. Tables begin with the column MEMBER. Other formats
print one List, whose items have the annotation ` + memberAnnotation + `.

The members are asked side by side. One that fails or does not answer is named, and the exit status is then 1.

` + fleet.CredentialsHelp,
		Example: `  flyball get pods -n shop -o wide
  flyball get deploy,svc -A --member-selector env=prod
  flyball get pods -l app=web --watch`,
		Args: cobra.MinimumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			if err := o.complete(args); err != nil {
				return err
			}
			p, err := o.newPrinter(cmd.OutOrStdout(), o.query)
			if err != nil {
				return err
			}
			o.tables = p.tables
			o.wholeObjects = o.sortBy != ""
			members, err := o.fleet.Members(cmd.Context())
			if err != nil {
				return err
			}
			return o.run(cmd.Context(), members, p, cmd.ErrOrStderr())
		},
	}
	fs := cmd.Flags()
	o.fleet.Add(fs)
	fs.BoolVarP(&o.allNamespaces, "all-namespaces", "A", false, "list across all namespaces")
	fs.StringVarP(&o.labels, "selector", "l", "", "label selector, such as app=web")
	fs.StringVar(&o.fields, "field-selector", "", "field selector, such as status.phase=Running")
	fs.StringVar(&o.subresource, "subresource", "", "subresource of the named objects, such as status or scale")
	fs.Int64Var(&o.chunkSize, "chunk-size", 500, "objects to ask for at once; 0 for all")
	fs.BoolVarP(&o.watch, "watch", "w", false, "after listing, print each change")
	fs.BoolVar(&o.watchOnly, "watch-only", false, "print each change, without listing first")
	fs.BoolVar(&o.ignoreNotFound, "ignore-not-found", false, "say nothing if no member has the object")
	o.addFlags(fs)
	return cmd
}

func (o *options) complete(args []string) (err error) {
	if o.targets, err = parseTargets(args); err != nil {
		return err
	}
	o.watch = o.watch || o.watchOnly
	named := o.targets[0].name != ""
	switch {
	case named && (o.labels != "" || o.fields != ""):
		return errors.New("give names or a selector, not both")
	case named && o.allNamespaces:
		return errors.New("a name needs a namespace; with --all-namespaces use --field-selector metadata.name=NAME")
	case o.subresource != "" && (!named || o.watch):
		return errors.New("--subresource needs a name, and cannot be watched")
	case o.watch && o.sortBy != "":
		return errors.New("--sort-by cannot order a watch")
	case o.showEvents && !o.watch:
		return errors.New("--output-watch-events needs --watch or --watch-only")
	case o.chunkSize < 0:
		return errors.New("--chunk-size must not be negative")
	}
	if _, err := labels.Parse(o.labels); err != nil {
		return fmt.Errorf("--selector: %w", err)
	}
	if _, err := fields.ParseSelector(o.fields); err != nil {
		return fmt.Errorf("--field-selector: %w", err)
	}
	if !o.allNamespaces {
		o.namespace, err = o.fleet.Namespace()
	}
	return err
}

// answer is something that a member has said.
type answer struct {
	member string
	items  []item
	err    error
}

// run prints the answers as they come, or at the end if the printer needs them all.
func (o *options) run(ctx context.Context, members []fleet.Member, p *printer, stderr io.Writer) error {
	ctx, cancel := context.WithCancel(ctx)
	answers := o.askAll(ctx, members)
	defer func() {
		cancel()
		// The members' goroutines end once nothing holds them up.
		for range answers {
		}
	}()
	var held []item
	var due <-chan time.Time
	heard, found := sets.New[string](), sets.New[int]()
	failed := false
	for open := true; open; {
		var a answer
		flush := false
		select {
		case <-due:
			flush = true
		case a, open = <-answers:
			heard.Insert(a.member)
			flush = !open || (p.streams && heard.Len() == len(members))
		}
		if a.err != nil && ctx.Err() == nil {
			failed = true
			fleet.Complain(stderr, a.member, a.err)
		}
		for _, it := range a.items {
			found.Insert(it.target)
		}
		held = append(held, a.items...)
		if flush {
			if err := p.print(held); err != nil {
				return err
			}
			held, due = nil, nil
		} else if p.streams && due == nil && len(held) > 0 {
			due = time.After(grace)
		}
	}
	switch {
	case failed:
		return output.ExitStatus(1)
	case o.watch:
		return nil
	case ctx.Err() != nil:
		return ctx.Err()
	}
	return o.reportMissing(found, p, stderr)
}

// reportMissing is for when every member has answered. found has the targets of which any had an object.
func (o *options) reportMissing(found sets.Set[int], p *printer, stderr io.Writer) error {
	if o.ignoreNotFound {
		return nil
	}
	var missing []string
	for i, t := range o.targets {
		if t.name != "" && !found.Has(i) {
			missing = append(missing, t.word+"/"+t.name)
		}
	}
	if len(missing) > 0 {
		return fmt.Errorf("no member has %s", strings.Join(missing, " or "))
	}
	if found.Len() == 0 && p.tables {
		fmt.Fprintln(stderr, "No resources found in any member.")
	}
	return nil
}

// askAll returns a channel that closes once every member has ended.
func (o *options) askAll(ctx context.Context, members []fleet.Member) <-chan answer {
	answers := make(chan answer)
	var asking sync.WaitGroup
	for _, m := range members {
		asking.Go(func() {
			o.ask(ctx, m, func(items []item, err error) { answers <- answer{m.Name, items, err} })
		})
	}
	go func() {
		asking.Wait()
		close(answers)
	}()
	return answers
}
