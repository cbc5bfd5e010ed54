from daskem.cli import daskem

if __name__ == "__main__":
    daskem()
