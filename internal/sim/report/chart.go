package report

import (
	"fmt"
	"math"
	"strings"

	"github.com/dustin/go-humanize"
)

// The drawing's width, and the margins that hold its axes.
const (
	width                    = 900.0
	left, right, top, bottom = 72.0, 40.0, 14.0, 46.0
)

// chart is a drawing in SVG's coordinates. A class names a colour in the page's styles.
type chart struct {
	Title, Caption string
	XLabel, YLabel string
	Height         float64
	XTicks, YTicks []tick
	Keys           []key
	Shapes         []shape
	Dots           []dot

	x, y axis
}

type tick struct {
	At    float64
	Label string
}

type key struct{ Class, Label string }

type shape struct {
	Class, Points string
	Filled        bool
}

type dot struct {
	X, Y, Radius      float64
	Class, Label, Tip string
}

type point struct{ x, y float64 }

type axis struct{ low, high, step float64 }

// roundAxis covers a range in about five steps of 1, 2 or 5 times a power of ten.
func roundAxis(low, high float64) axis {
	if high-low < 1e-3 {
		high = low + 1
	}
	rough := (high - low) / 6
	step := math.Pow(10, math.Floor(math.Log10(rough)))
	for _, factor := range []float64{1, 2, 5, 10} {
		if step*factor >= rough {
			step *= factor
			break
		}
	}
	return axis{math.Floor(low/step) * step, math.Ceil(high/step) * step, step}
}

func (a axis) share(value float64) float64 { return (value - a.low) / (a.high - a.low) }

func (a axis) ticks(place func(float64) float64, label func(float64) string) (ticks []tick) {
	for i := 0.0; a.low+i*a.step <= a.high+a.step/1000; i++ {
		ticks = append(ticks, tick{place(a.low + i*a.step), label(a.low + i*a.step)})
	}
	return ticks
}

func number(value float64) string { return humanize.Commaf(math.Round(value*1e6) / 1e6) }

func (c *chart) setAxes(x, y axis, xLabel func(float64) string) {
	c.x, c.y = x, y
	c.XTicks, c.YTicks = x.ticks(c.across, xLabel), y.ticks(c.down, number)
}

func (c *chart) across(x float64) float64 { return tenths(left + c.x.share(x)*(width-left-right)) }
func (c *chart) down(y float64) float64   { return tenths(c.Floor() - c.y.share(y)*(c.Floor()-top)) }
func tenths(value float64) float64        { return math.Round(value*10) / 10 }

// Width, Left, Right, Floor and Middle place the frame for the template.
func (c *chart) Width() float64  { return width }
func (c *chart) Left() float64   { return left }
func (c *chart) Right() float64  { return width - right }
func (c *chart) Floor() float64  { return c.Height - bottom }
func (c *chart) Middle() float64 { return (top + c.Floor()) / 2 }

func (c *chart) draw(class string, filled bool, points []point) {
	var text strings.Builder
	for _, p := range points {
		fmt.Fprintf(&text, "%g,%g ", c.across(p.x), c.down(p.y))
	}
	c.Shapes = append(c.Shapes, shape{Class: class, Points: text.String(), Filled: filled})
}
