// Buttons that each put a text into one of Gradio's text boxes.

const choices = Object.entries(props.texts).map(([name, text]) => button(name, () => fillBox(props.box, text)));
part("chips").append(...choices);
