//! The view of `top` that refreshes in place.

use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use ratatui::crossterm::event::{self, Event, KeyCode, KeyEvent, KeyModifiers};
use ratatui::layout::{Constraint, Layout};
use ratatui::style::Stylize;
use ratatui::text::{Line, Text};
use ratatui::{DefaultTerminal, Frame};
use strum::VariantArray;

use crate::analysis::operations::Sort;
use crate::capture::{Capture, Dimension};
use crate::output::operations::Sheet;
use crate::output::{View, notes};
use crate::recorder::{POLL_INTERVAL, Recorder};

pub struct Screen {
    pub by: Vec<Dimension>,
    pub sort: Sort,
    view: View,
    shows_whole: bool,
    /// Columns scrolled off to the left.
    scroll: u16,
    shown: Capture,
}

enum Wish {
    Redraw,
    Refresh,
    Quit,
}

impl Screen {
    pub fn new(by: Vec<Dimension>, sort: Sort, view: View) -> Self {
        Self {
            by,
            sort,
            view,
            shows_whole: false,
            scroll: 0,
            shown: Capture::default(),
        }
    }

    fn dimensions(&self) -> &'static [Dimension] {
        Dimension::of_side(self.shown.operations.iter().any(|table| table.on_server))
    }

    fn toggle(&mut self, dimension: Dimension) {
        match self.by.contains(&dimension) {
            true => self.by.retain(|&by| by != dimension),
            false => self.by.push(dimension),
        }
        let order = self.dimensions();
        (self.by).sort_by_key(|by| order.iter().position(|listed| listed == by));
    }

    fn press(&mut self, key: KeyEvent) -> Wish {
        const SCROLL_STEP: u16 = 16;
        match key.code {
            KeyCode::Char('c') if key.modifiers == KeyModifiers::CONTROL => return Wish::Quit,
            KeyCode::Char('q') | KeyCode::Esc => return Wish::Quit,
            KeyCode::Char('t') => {
                self.shows_whole ^= true;
                return Wish::Refresh;
            }
            KeyCode::Char('s') => {
                self.sort = Sort::VARIANTS[(self.sort as usize + 1) % Sort::VARIANTS.len()];
            }
            KeyCode::Char(digit @ '1'..='9') => {
                if let Some(&dimension) = self.dimensions().get(digit as usize - '1' as usize) {
                    self.toggle(dimension);
                }
            }
            KeyCode::Right => self.scroll = self.scroll.saturating_add(SCROLL_STEP),
            KeyCode::Left => self.scroll = self.scroll.saturating_sub(SCROLL_STEP),
            _ => {}
        }
        Wish::Redraw
    }

    fn keys(&self) -> Text<'static> {
        let groups = (1..).zip(self.dimensions()).flat_map(|(key, dimension)| {
            let label = format!("{key} {}", dimension.id());
            match self.by.contains(dimension) {
                true => [label.reversed(), "  ".into()],
                false => [label.into(), "  ".into()],
            }
        });
        let sort = <&str>::from(self.sort);
        let span = if self.shows_whole {
            "since the start"
        } else {
            "last interval"
        };
        Text::from(vec![
            Line::from_iter(["Group by  ".into()].into_iter().chain(groups)),
            format!("s sort: {sort}  t totals: {span}  ←→ scroll  q quit").into(),
        ])
    }

    fn draw(&mut self, frame: &mut Frame) {
        let Some(table) = self.shown.operations.first_mut() else {
            return;
        };
        table.by = self.by.clone();
        let sheet = Sheet::new(&self.shown.operations[0], &self.shown.meta, self.sort);
        let notes = [sheet.notes(), notes::caveats(&self.shown)].concat();
        let heights = [
            Constraint::Length(2),
            Constraint::Fill(1),
            Constraint::Length(notes.len() as u16),
            Constraint::Length(2),
        ];
        let [title, body, footnotes, keys] = Layout::vertical(heights).areas(frame.area());
        let mut lines = Text::from_iter(sheet.lines(body.height.into()));
        lines.lines[0] = lines.lines[0].clone().reversed();
        frame.render_widget(sheet.title().bold(), title);
        frame.render_widget(
            ratatui::widgets::Paragraph::new(lines).scroll((0, self.scroll)),
            body,
        );
        frame.render_widget(Text::from_iter(notes), footnotes);
        frame.render_widget(self.keys(), keys);
    }

    fn interact(
        &mut self,
        terminal: &mut DefaultTerminal,
        recorder: &mut Recorder,
        interval: Duration,
    ) -> Result<()> {
        let (mut wish, mut refreshed_at) = (Some(Wish::Refresh), Instant::now());
        while recorder.turn(Duration::ZERO) {
            if matches!(wish, Some(Wish::Refresh)) || refreshed_at.elapsed() >= interval {
                (wish, refreshed_at) = (Some(Wish::Redraw), Instant::now());
                let capture = recorder.capture((!self.shows_whole).then_some(0))?;
                self.shown = self.view.narrow(&capture).into_owned();
            }
            // A terminal that has hung up ends the view, and not the counts.
            if wish.is_some() && terminal.draw(|frame| self.draw(frame)).is_err() {
                break;
            }
            let input =
                event::poll(POLL_INTERVAL).and_then(|ready| ready.then(event::read).transpose());
            wish = match input {
                Ok(Some(Event::Key(key))) => Some(self.press(key)),
                Ok(other) => other.map(|_| Wish::Redraw),
                Err(_) => break,
            };
            if matches!(wish, Some(Wish::Quit)) {
                break;
            }
        }
        Ok(())
    }

    /// Restores the terminal however it ends; on a panic, ratatui's hook does.
    pub fn run(&mut self, recorder: &mut Recorder, interval: Duration) -> Result<()> {
        let outcome = ratatui::try_init()
            .context("cannot take over the terminal; give a duration, or --format table")
            .and_then(|terminal| {
                // Its own drop would panic on a terminal that is gone.
                let mut terminal = std::mem::ManuallyDrop::new(terminal);
                let outcome = self.interact(&mut terminal, recorder, interval);
                let _ = terminal.show_cursor();
                outcome
            });
        let _ = ratatui::try_restore();
        outcome
    }
}
