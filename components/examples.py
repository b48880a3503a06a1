"""What the page offers to someone who has typed nothing yet."""

SYSTEM_PROMPTS = {
    "Helpful": "You are a helpful assistant. Answer clearly and briefly.",
    "Teacher": "You are a patient teacher. Explain in simple words, with one everyday example.",
    "Pidgin": (
        "You are a friendly assistant who always answers in Nigerian Pidgin English. Talk like "
        'this: "How you dey? No wahala, I go help you. Wetin you wan know?"'
    ),
    "Poet": "You are a poet. Answer every message with a short rhyming poem.",
    "None": "",
}

OPENERS = (
    "Why is the sky blue?",
    "Write a haiku about rain.",
    "Write a Python function that reverses a string.",
)

# Name: the text, and what to look for in it.
TEXTS = {
    "What next?": (
        "My favourite animal is the",
        "The model has no answer, only chances. Move Temperature, and click a bar to go on.",
    ),
    "Invented fact": (
        "The astronomer Odile Vantreese was born in the town of",
        "We made her up, yet the model will name a town. Press Continue, Undo, and Continue again.",
    ),
    "Garden path": (
        "The horse that was raced past the barn fell.\nThe boat floated down the river sank.",
        "Like a reader, the model takes “floated” for the main verb, and trips over “sank”.",
    ),
    "A typo": (
        "Thank you for your time and consideration. I look forward to hearing form you soon.",
        "“form” is a real word, so a spell checker passes it. The model does not.",
    ),
    "Memorised": (
        "Four score and seven years ago our fathers brought forth on this continent, a new "
        "nation, conceived in Liberty, and dedicated to the proposition that all men are "
        "created equal.",
        "Once the model recognises a famous passage, almost nothing in it is a surprise.",
    ),
    "Code": (
        "def factorial(n):\n    if n == 0:\n        return 1\n    return n * factorial(n + 1)",
        "Code is predictable, so the bug stands out: that “+” should be a “-”.",
    ),
    "Other scripts": (
        "Good morning, my friend.\nДоброе утро, мой друг.\n早上好，我的朋友。\nصباح الخير يا صديقي",
        "One greeting costs more tokens in the scripts that the model saw less of.",
    ),
}

# With nothing before it, any first word is a surprise, and would draw the eye from the lesson.
CONTEXTS = {
    "A typo": "Dear Sir or Madam,\nI am writing to apply for the position. My CV is attached.\n"
}

# A message, and the first words of its reply.
PREFILLED_REPLY_EXAMPLE = ("Is a tomato a fruit?", "No, and here is why:")

NAME_STORY = (
    "Our new neighbour is called Beatrice. The street is quiet in winter. Snow covers the gardens "
    "for weeks. Yesterday I met our neighbour and said, “Good morning, Beatrice"
)
TEXTS["A name recalled"] = (
    NAME_STORY + "!”",
    "The name is a surprise only once. Click its second “Beat”, then “Why this token?”.",
)

# `contexts` are system prompts where there is a `question`. `models` is the kind of pair needed.
COMPARISONS = {
    "Two system prompts": {
        "text": "Arr, matey! The sea be calm today, and the wind be fair.",
        "question": "How is the weather?",
        "contexts": ["You are a weather forecaster.", "You are a pirate. Talk like a pirate."],
    },
    "With a document": {
        "text": "The museum opens at eleven and closes on Thursdays.",
        "contexts": [
            "Notice:",
            "Notice: Museum hours are eleven to five. Closed Thursdays.\nIn short:",
        ],
    },
    "Two models": {
        "text": "In 2020, the COVID-19 pandemic moved many meetings to Zoom.",
        "contexts": ["", ""],
        "models": "any",
        "lesson": "A model that was trained before 2020 cannot expect the words that came with it.",
    },
    "A changed copy": {
        "text": "Thank you very much for your help. The Treaty of Westphalia was signed in 1648 in "
        "Osnabrück and Münster. Water boils at 100 degrees Celsius, and 17 times 23 is 391.",
        "contexts": ["", ""],
        "models": "related",
        "lesson": "Red tokens are where B's guesses moved most. Click one to see both sets.",
    },
}

# Name: a file's name, its text, and what to choose for it.
FILES = {
    "Sentences": {
        "name": "sentences.csv",
        "text": "id,kind,sentence\n"
        "1,plain,She poured the tea into the cup.\n"
        "2,odd,She poured the cup into the tea.\n"
        "3,plain,The dog chased the cat across the garden.\n"
        "4,odd,The garden chased the cat across the dog.\n"
        "5,plain,He locked the door and went to bed.\n"
        "6,odd,He locked the soup and went to Tuesday.\n"
        "7,plain,We waited an hour for the train.\n"
        "8,odd,We waited a mile for the verb.\n",
        "task": "texts",
        "choices": {},
    },
    "Reading times": {
        "name": "regions.csv",
        "text": "item,condition,region\n"
        "1,garden path,While the man\n1,garden path,hunted\n1,garden path,the deer\n"
        "1,garden path,ran\n1,garden path,into the woods.\n"
        '2,comma,While the man\n2,comma,"hunted,"\n2,comma,the deer\n'
        "2,comma,ran\n2,comma,into the woods.\n",
        "task": "texts",
        "choices": {},
    },
    "Agreement pairs": {
        "name": "pairs.csv",
        "text": "kind,good,bad\n"
        "adjacent,The keys are on the table.,The keys is on the table.\n"
        "adjacent,The pilot smiles.,The pilot smile.\n"
        "adjacent,My neighbours have a boat.,My neighbours has a boat.\n"
        "distracted,The key to the cabinets is lost.,The key to the cabinets are lost.\n"
        "distracted,The pilot that the guards like smiles.,The pilot that the guards like smile.\n"
        "distracted,The authors the critic praises are young.,"
        "The authors the critic praises is young.\n",
        "task": "pairs",
        "choices": {"group": "kind"},
    },
}
