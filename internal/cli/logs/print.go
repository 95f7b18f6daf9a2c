package logs

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"sync"
	"unicode"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/flyball-io/flyball/internal/cli/fleet"
	"github.com/flyball-io/flyball/internal/cli/output"
)

// longestLine is where a line is broken.
const longestLine = 256 << 10

// lines keeps the lines of many logs whole.
type lines struct {
	mu          sync.Mutex
	out, errOut io.Writer
	// width is that of the members' column.
	width int
}

func (l *lines) print(member, text string) error {
	text = output.Escape(text, func(r rune) bool { return !unicode.IsControl(r) || r == '\t' })
	l.mu.Lock()
	defer l.mu.Unlock()
	_, err := fmt.Fprintf(l.out, "%-*s  %s\n", l.width, member, text)
	return err
}

func (l *lines) complain(member string, err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	fleet.Complain(l.errOut, member, err)
}

// printAll prints one member's logs in turn or, if they are followed, side by side.
func (o *options) printAll(ctx context.Context, c *fleet.Client, member string, containers []container, out *lines, complain func(error)) {
	if o.log.Follow && len(containers) > o.maxRequests {
		complain(fmt.Errorf("it has %d logs to follow, and --max-log-requests is %d", len(containers), o.maxRequests))
		return
	}
	var following sync.WaitGroup
	defer following.Wait()
	for _, from := range containers {
		if o.log.Follow {
			following.Go(func() { complain(o.print(ctx, c, member, from, out)) })
			continue
		}
		complain(o.print(ctx, c, member, from, out))
	}
}

func (o *options) print(ctx context.Context, c *fleet.Client, member string, from container, out *lines) error {
	source := fmt.Sprintf("pod/%s/%s", from.pod, from.name)
	log := o.log
	log.Container = from.name
	stream, err := c.Get(fleet.Core("pods"), o.namespace).Name(from.pod).SubResource("log").
		SpecificallyVersionedParams(&log, scheme.ParameterCodec, corev1.SchemeGroupVersion).Stream(ctx)
	if err != nil {
		return fmt.Errorf("%s: %w", source, err)
	}
	defer stream.Close()
	var prefix string
	if o.prefix {
		prefix = "[" + source + "] "
	}
	for reader := bufio.NewReaderSize(stream, longestLine); ; {
		line, err := reader.ReadSlice('\n')
		if len(line) > 0 {
			text := strings.TrimSuffix(strings.TrimSuffix(string(line), "\n"), "\r")
			if err := out.print(member, prefix+text); err != nil {
				return err
			}
		}
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil && !errors.Is(err, bufio.ErrBufferFull) {
			return fmt.Errorf("%s: %w", source, err)
		}
	}
}
