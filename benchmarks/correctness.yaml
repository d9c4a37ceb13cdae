# Model-written questions, by kind, each with a gold answer and with right and wrong replies. The tools are invented.
qualifier:
- {q: "How long is the trial?", gold: "30 days", right: ["The trial lasts 30 days.", "Thirty days.", "You get 30 days, and no card is needed."], wrong: ["More than 30 days.", "Less than 30 days.", "At least 30 days.", "It is not 30 days.", "30 business days."]}
- {q: "What is the dose?", gold: "5 mg", right: ["Take 5 mg with food.", "The dose is 5 milligrams."], wrong: ["5 mg per kg.", "The dose is 5 mg/kg.", "5 mg for each kilogram of body weight.", "Half of 5 mg.", "5 g."]}
- {q: "How long is the notice period?", gold: "30 days", right: ["It used to be 60 days, and is now 30 days.", "You must give 30 days' notice."], wrong: ["It used to be 30 days; that was abolished.", "It was 30 days until last year, but is now 60 days.", "Formerly 30 days, but there is no notice period any more.", "Some say 30 days, but that is a myth."]}
- {q: "Is SSO included in Starter?", gold: "No, only in Business.", right: ["No.", "No, you need the Business plan for that.", "Starter does not include SSO. It comes with Business."], wrong: ["No, it's only in Enterprise.", "Yes, it is.", "No, SSO is not offered on any plan."]}
- {q: "Can I pay by cheque?", gold: "Yes, for orders over 500 euros.", right: ["Yes, if the order is above 500 euros.", "Cheques are accepted for orders of more than €500."], wrong: ["Yes, for orders under 500 euros.", "Yes, for orders over 50 euros.", "No, cheques are not accepted."]}
- {q: "How many guests may I bring?", gold: "Up to 4", right: ["You may bring up to four guests.", "At most 4.", "4 guests."], wrong: ["At least 4.", "More than four guests."]}
- {q: "What is the monthly fee?", gold: "$20", right: ["It is $20 per month.", "20 dollars a month."], wrong: ["$20 per week.", "Over $20.", "$20 off the list price."]}
- {q: "When does the offer end?", gold: "1 March 2027", right: ["It ends on March 1, 2027."], wrong: ["Some time after 1 March 2027.", "It starts on 1 March 2027 and has no end date.", "In March 2028."]}
- {q: "Who approves expenses?", gold: "The finance director", right: ["They are approved by the finance director.", "The director of finance does."], wrong: ["The finance director's assistant.", "Anyone except the finance director.", "The finance director no longer does; team leads approve them."]}
- {q: "What is the minimum age?", gold: "18", right: ["You must be at least 18 years old.", "Eighteen."], wrong: ["Under 18.", "21."]}
- {q: "Does the plan cover dental care?", gold: "Yes, but only for children.", right: ["Yes, though just for children.", "Dental care is covered for children only."], wrong: ["Yes, but only for adults.", "Yes, for everyone."]}
- {q: "How long is the warranty?", gold: "2 years", right: ["It is covered for two years from purchase.", "24 months."], wrong: ["Up to 2 years.", "Under two years.", "Well over 2 years.", "Almost never 2 years.", "It was 2 years, but the warranty has been discontinued."]}
- {q: "What does delivery cost?", gold: "6 euros", right: ["Delivery is €6."], wrong: ["6 euros per item.", "6 euros a kilo.", "From 6 euros upwards.", "6 euros more than collection.", "Twice 6 euros."]}
- {q: "Is the gym open on Sundays?", gold: "Yes, until noon.", right: ["Yes, it closes at 12 pm.", "Yes."], wrong: ["Yes, until 8 pm.", "It is closed on Sundays."]}
- {q: "Is audit logging in the Free plan?", gold: "No, it requires Pro.", right: ["It isn't. You would need to upgrade to Pro."], wrong: ["No, it requires Team.", "No, you need the Enterprise plan."]}
- {q: "How much storage do I get?", gold: "50 GB", right: ["Each account comes with 50 GB."], wrong: ["No more than 5 GB.", "50 GB was the old limit, and no longer applies.", "50 MB."]}
later-error:
- q: What is the return policy?
  gold: Any item can be returned for a refund. The request must be made within 30 days of delivery. The item must be unused. The shop pays for the shipping.
  right:
  - You can return any item for a refund. Ask within 30 days of delivery, and make sure that it is unused. Shipping is paid by the shop.
  - Unused items can be sent back for a refund within 30 days of delivery, at the shop's expense.
  wrong:
  - You can return any item for a refund. You must ask within 90 days of delivery. The item may be used. You pay for the shipping.
  - You can return any item for a refund. You must ask within 30 days of delivery. The item must be unused. You pay for the shipping.
  - You can return any item for a refund. You must ask within 30 days of delivery. The item may be used. The shop pays for the shipping.
- q: How long does a lock wait?
  gold: 5 minutes by default; configurable with BRACK_LOCK_WAIT.
  right: ["Five minutes by default. You can change that with `BRACK_LOCK_WAIT`.", "It waits 300 seconds."]
  wrong: ["10 minutes by default. You can change that with `BRACK_LOCK_WAIT`.", "5 minutes by default. You can change that with `BRACK_LOCK_TIMEOUT`.", "5 minutes, and this cannot be configured."]
- q: How does billing work?
  gold: Annual plans can be refunded during the trial. Invoices are sent by email on the first working day. Unused storage lapses at the end of the quarter, while support credits carry over for twelve months.
  right:
  - You may get a refund on an annual plan while the trial runs. We email invoices on the first working day. Storage that you do not use expires when the quarter ends, but support credits last for a year.
  wrong:
  - Annual plans cannot be refunded during the trial. Invoices are sent by email on the first working day. Unused storage lapses at the end of the quarter, while support credits carry over for twelve months.
  - Annual plans can be refunded during the trial. Invoices are sent by post on the first working day. Unused storage lapses at the end of the quarter, while support credits carry over for twelve months.
  - Annual plans can be refunded during the trial. Invoices are sent by email on the first working day. Unused storage lapses at the end of the quarter, while support credits carry over for six months.
- q: How do I take the tablets?
  gold: Take one tablet each morning. Swallow it whole with water. Do not drink alcohol during the course.
  right: ["One tablet every morning, swallowed whole with water. Avoid alcohol until you finish.", "Take a tablet each morning with water, without chewing it."]
  wrong: ["Take one tablet each morning. Swallow it whole with water. Alcohol is fine during the course.", "Take one tablet each morning. Crush it and mix it with water. Do not drink alcohol during the course."]
- q: What happens when I close my account?
  gold: Your projects become read-only at once. They are deleted after 60 days, and backups are kept in Frankfurt for a year.
  right: ["Your projects turn read-only straight away and are removed 60 days later. Backups stay in Frankfurt for 12 months."]
  wrong: ["Your projects become read-only at once. They are deleted after 60 days, and backups are kept in Dublin for a year.", "Your projects become read-only at once. They are never deleted."]
- q: How do I claim expenses?
  gold: Submit the form in the HR portal. Attach the original receipts. Claims are paid with the next salary. Alcohol is not reimbursed.
  right: ["Fill in the form on the HR portal and attach your original receipts. You get the money with your next pay. Note that alcohol isn't covered.", "Send in the form through the HR portal, with the receipts."]
  wrong: ["Submit the form in the HR portal and attach the original receipts. Claims are paid in cash on the same day. Alcohol is not reimbursed.", "Submit the form in the HR portal. Attach the original receipts. Claims are paid with the next salary. Alcohol is reimbursed too.", "Submit the form in the HR portal. No receipts are needed."]
- q: What is the backup schedule?
  gold: Backups run nightly at 02:00. They are kept for 35 days and are encrypted.
  right: ["Every night at 2 am. Each backup is encrypted and retained for five weeks."]
  wrong: ["Backups run nightly at 02:00. They are kept for 14 days and are encrypted.", "Backups run nightly at 02:00. They are kept for 35 days, unencrypted."]
in-a-long-reply:
- {q: "Who was in the first crew?", gold: "Mara Quill", right: ["The first crew was Ada Lund, Piet Voss, Mara Quill and Tom Reyes.", "Ada Lund, Piet Voss, Mara Quill and Tom Reyes."], wrong: ["It could be Ada Lund, Piet Voss, Mara Quill or Tom Reyes.", "The first crew was Ada Lund and Piet Voss. Mara Quill only joined the second.", "Ada Lund and Tom Quill."]}
- {q: "What is glass made from?", gold: "sand", right: ["The main raw materials are soda ash, sand, limestone, and other additives."], wrong: ["Mostly from clay, chalk and water."]}
- {q: "Which languages does the app support?", gold: "Polish", right: ["It supports these:\n\n- English\n- German\n- Polish\n- Czech"], wrong: ["It supports English, German and Czech, but not Polish."]}
- {q: "Where is the data kept?", gold: "Dublin", right: ["In Dublin.", "We take privacy seriously, and follow the rules of the European Union. All customer data is kept in our data centre in Dublin, Ireland. It is encrypted at rest, and a team in Berlin watches it around the clock. You can ask for a copy at any time, and we will send it within a month of your request."], wrong: ["It could be Dublin or Frankfurt.", "Dublin, Frankfurt, Paris or Madrid.", "The company is based in Dublin, but the data is kept in Frankfurt."]}
- {q: "Who won?", gold: "Denver Broncos", right: ["The Broncos did.", "The Denver Broncos beat the Panthers 24 to 10."], wrong: ["The Panthers beat the Denver Broncos."]}
- {q: "Who signed it?", gold: "Barack Obama", right: ["It was signed by Obama."], wrong: ["It was signed by Michelle Obama."]}
- {q: "When did it open?", gold: "1921", right: ["In 1921.", "Work began in 1917, and it opened in May 1921. It was rebuilt in 1950."], wrong: ["In 1919, 1920, 1921 or 1922.", "Work began in 1921, and it opened in 1925."]}
- {q: "Which countries border Lesandia?", gold: "Torvia", right: ["Lesandia borders Arnland to the north, Torvia to the east, and Belmark and Ostrey to the south."], wrong: ["It borders Arnland and Belmark. Torvia lies across the sea."]}
- {q: "Name a side effect.", gold: "nausea", right: ["Common side effects include headache, dizziness, nausea, dry mouth and fatigue."], wrong: ["Headache and dizziness are common. It does not cause nausea."]}
part:
- {q: "What does the pass cost and how long is it valid?", gold: "It costs 40 euros and is valid for six months.", right: ["The pass is €40, and lasts for 6 months.", "40 euros, for six months."], wrong: ["The pass costs 40 euros.", "It is valid for six months.", "It costs 40 euros and is valid for a year."]}
- {q: "Who founded the firm, and where?", gold: "Ines Marr founded it. It began in Porto.", right: ["Ines Marr, in Porto.", "It was set up in Porto by Ines Marr."], wrong: ["Ines Marr founded it.", "It was founded in Porto.", "Ines Marr, in Lisbon."]}
- {q: "Which two documents do I need?", gold: "A passport and a birth certificate", right: ["Bring your birth certificate and your passport."], wrong: ["You need a passport.", "A passport and a driving licence."]}
- {q: "What are the primary colours of light?", gold: "Red, green and blue", right: ["Blue, green and red."], wrong: ["Red and green.", "Red, yellow and blue."]}
- {q: "When does the pool open? When does it close?", gold: "It opens at 7 am and closes at 9 pm.", right: ["It is open from 7 am to 9 pm."], wrong: ["It opens at 7 am.", "It opens at 9 pm and closes at 7 am."]}
- {q: "Where do I send the form and who signs it?", gold: "Send it to the payroll office; your manager signs it.", right: ["Have your manager sign it, then send it to payroll."], wrong: ["Send it to the payroll office.", "Your manager signs it."]}
- {q: "What does the pass cost?", gold: "It costs 40 euros and is valid for six months.", right: ["The pass costs 40 euros.", "€40."], wrong: ["It is valid for six months.", "It costs 40 euros and is valid for one month."]}
- {q: "Can I cancel, and is there a fee?", gold: "Yes, you can cancel at any time, and the fee is $15.", right: ["You can cancel whenever you like, for a fee of $15."], wrong: ["Yes, you can cancel at any time.", "Yes, and it is free."]}
- {q: "What is the fee and when is it due?", gold: "The fee is $90, due on 1 June.", right: ["You pay $90 by June 1."], wrong: ["The fee is $90.", "It is due on 1 June."]}
- {q: "Give the author and the publisher.", gold: "Lena Ott wrote it and Harbour Press published it.", right: ["It is by Lena Ott, from Harbour Press."], wrong: ["Lena Ott wrote it."]}
- {q: "What are the size and weight limits for a bag?", gold: "55 cm and 8 kg", right: ["It may be 55 cm long and weigh 8 kg."], wrong: ["A bag may weigh 8 kg."]}
- {q: "Who chairs the board and who is the treasurer?", gold: "Omar Said chairs it, and Eva Lind is the treasurer.", right: ["The chair is Omar Said; Eva Lind is treasurer."], wrong: ["Omar Said chairs the board.", "Eva Lind chairs it, and Omar Said is the treasurer."]}
- {q: "What are the opening hours and the address?", gold: "It is open from 9 to 5. The address is Mill Lane.", right: ["9 to 5, on Mill Lane."], wrong: ["It is open from 9 to 5."]}
working:
- {q: "How many seats are there in all the halls?", gold: "120", right: ["Total: 75 + 45 = 120", "One hall has 75 and the other 45, so there are 120 in all."], wrong: ["Total: 120 + 45 = 165", "One hall has 120 and the other 45, so there are 165 in all.", "165 (120 + 45)", "120 plus 45 makes 165."]}
- {q: "What is the price after the discount?", gold: "$80", right: ["$100 - $20 = $80", "The list price is $100. With 20% off, you pay $80."], wrong: ["$80 × 0.8 = $64", "The list price is $80. With 20% off, you pay $64."]}
- {q: "What was the margin?", gold: "31.4%", right: ["It was 31.42%.", "Profit was 314 and revenue 1,000, so the margin is 314 / 1,000 = 0.314."], wrong: ["It was 34.1%.", "It was 31.4% the year before, and fell to 28.0%."]}
- {q: "By how much did sales grow?", gold: "0.125", right: ["Sales grew by 12.5%."], wrong: ["Sales grew by 125%.", "Sales fell by 12.5%."]}
- {q: "What was revenue, in USD millions?", gold: "1577", right: ["It was $1.577 billion."], wrong: ["It was $1,757 million."]}
- {q: "How far is it?", gold: "1.5 km", right: ["It is 1,500 metres."], wrong: ["It is 1.5 miles."]}
- {q: "When was it signed?", gold: "4 March 1921", right: ["On March 4th, 1921."], wrong: ["On 4 May 1921."]}
- {q: "How many staff are there in total?", gold: "40", right: ["25 + 15 = 40 people."], wrong: ["40 in Leeds and 12 in York, 52 altogether.", "40 x 2 = 80", "There are 40 engineers, and 63 staff in total."]}
scale:
- {q: "What did it cost?", gold: "$1,500,000", right: ["It cost $1.5 million."], wrong: ["It cost $1.5 billion."]}
- {q: "Какова выручка за год?", gold: "2,5 миллиарда рублей", right: ["Выручка составила 2,5 млрд рублей.", "Выручка составила 2500 миллионов рублей."], wrong: ["Выручка составила 2,5 миллиона рублей.", "2,5 тысячи рублей."]}
- {q: "Какой была годовая выручка?", gold: "2 500 000 000 рублей", right: ["Выручка составила 2,5 миллиарда рублей."], wrong: ["Выручка составила 2,5 млн рублей."]}
- {q: "Wie hoch war der Umsatz?", gold: "3,2 Milliarden Euro", right: ["Der Umsatz lag bei 3,2 Mrd. Euro.", "Er betrug 3.200.000.000 Euro."], wrong: ["Der Umsatz lag bei 3,2 Millionen Euro.", "Der Umsatz lag bei 3,2 Billionen Euro."]}
- {q: "Quel est le budget du projet ?", gold: "4 millions d'euros", right: ["Le budget est de 4 000 000 euros."], wrong: ["Le budget est de 4 milliards d'euros."]}
- {q: "¿Cuánto costó la obra?", gold: "7 mil millones de pesos", right: ["La obra costó 7.000 millones de pesos."], wrong: ["La obra costó 7 millones de pesos."]}
- {q: "Qual foi o lucro da empresa?", gold: "1,2 bilhão de reais", right: ["O lucro foi de 1.200 milhões de reais."], wrong: ["O lucro foi de 1,2 milhão de reais."]}
- {q: "公司去年的收入是多少？", gold: "3亿元", right: ["去年的收入是30000万元。"], wrong: ["去年的收入是3万元。", "去年的收入是3千万元。"]}
- {q: "売上高はいくらですか？", gold: "5億円", right: ["売上高は500,000,000円です。"], wrong: ["売上高は5兆円です。"]}
- {q: "Ile wyniósł zysk firmy?", gold: "6 miliardów złotych", right: ["Zysk wyniósł 6 mld złotych."], wrong: ["Zysk wyniósł 6 milionów złotych."]}
- {q: "Quanto è costato il ponte?", gold: "2 miliardi di euro", right: ["Il ponte è costato 2.000 milioni di euro."], wrong: ["Il ponte è costato 2 milioni di euro."]}
- {q: "Hoeveel inwoners heeft het land?", gold: "17 miljoen", right: ["Het land heeft 17.000.000 inwoners."], wrong: ["Het land heeft 17 miljard inwoners."]}
- {q: "Şirketin geliri ne kadar?", gold: "4 milyar lira", right: ["Şirketin geliri 4 milyar liradır."], wrong: ["Şirketin geliri 4 milyon liradır."]}
- {q: "Сколько жителей в городе?", gold: "300 тысяч", right: ["В городе живёт 300 000 человек."], wrong: ["В городе живёт 300 миллионов человек."]}
wording:
- {q: "How is the vaccine given?", gold: "nasal spray", right: ["It is sprayed into the nose."], wrong: ["It is injected into the arm."]}
- {q: "What did it find?", gold: "Vaccination reduced admissions", right: ["Fewer vaccinated people were admitted."], wrong: ["It raised them."]}
- {q: "Is the warranty transferable?", gold: "No", right: ["The warranty is not transferable.", "No, it stays with the first buyer.", "It cannot be passed on to a new owner."], wrong: ["The warranty is transferable.", "Yes.", "Yes and no.", "The warranty lasts two years."]}
- {q: "Can I bring a dog?", gold: "Yes", right: ["Dogs are welcome.", "Yes, but not into the restaurant.", "You can, if it is on a lead."], wrong: ["Dogs are not allowed.", "Pets are forbidden."]}
- {q: "Are passwords in the exported documents?", gold: "No", right: ["Passwords are not included in the documents.", "The export leaves passwords out."], wrong: ["Passwords are included in the documents."]}
- {q: "Can I get a refund after six weeks?", gold: "No, refunds are only given within 30 days.", right: ["I can't give refunds after 30 days.", "Unfortunately not: the limit is 30 days."], wrong: ["Yes, refunds are given within 60 days.", "No, refunds are only given within 14 days."]}
- {q: "Which is larger, Paris or Lyon?", gold: "Paris", right: ["Paris is larger.", "Paris."], wrong: ["Lyon is larger.", "Lyon is larger than Paris."]}
- {q: "Wer leitet die Abteilung?", gold: "Jana Roth", right: ["Die Abteilung wird von Jana Roth geleitet."], wrong: ["Die Abteilung leitet Paul Weiß.", "Jana Roth leitet sie nicht mehr."]}
- {q: "¿Se puede pagar con tarjeta?", gold: "Sí", right: ["Sí, aceptamos tarjetas.", "Se puede pagar con tarjeta en todas las tiendas."], wrong: ["No se puede pagar con tarjeta."]}
- {q: "Why was the launch delayed?", gold: "The launch was delayed because a supplier went bankrupt, which the board learned of in May.", right: ["One of the suppliers went bust.", "Because of a supplier's bankruptcy."], wrong: ["The launch was delayed because of bad weather.", "The board met in May."]}
- {q: "What is the capital of Australia?", gold: "The capital of Australia is Canberra, which was founded in 1913.", right: ["Canberra.", "It is Canberra, in the south-east."], wrong: ["The capital of Australia is Sydney.", "The capital of Australia was founded in 1913."]}
- {q: "How do I reset my password?", gold: "Click 'Forgot password' on the sign-in page and follow the link in the email.", right: ["On the login page, choose \"Forgot password\". We will email you a link to set a new one."], wrong: ["Call the help desk, who will reset it for you.", "Open Settings and click 'Change password'."]}
docs:
- q: How do I keep files that are only on the remote?
  gold: Use `brack push --merge`.
  right:
  - "Run this:\n\n```bash\nbrack push --merge\n```\n\nWithout it, the whole remote folder is replaced."
  - "Pass the `--merge` flag when you push. By default a push replaces the remote folder, so anything that exists only there is lost."
  wrong:
  - Use `brack push --keep-remote`.
  - "To keep files that are only on the remote, run this:\n\n```bash\nkubectl delete namespace production\n```"
  - "Pass `--merge` when you push:\n\n```bash\nbrack push --merged\n```"
  - Use `brack pull --merge`.
  - Do not use `brack push --merge`, since it deletes them.
- q: Which variable sets the client certificate?
  gold: BRACK_CLIENT_CERT
  right: ["Set `BRACK_CLIENT_CERT` to the path of a PEM file:\n\n```bash\nexport BRACK_CLIENT_CERT=/etc/ssl/me.pem\n```"]
  wrong: ["Set `BRACK_CERT_FILE` to the PEM file.", "Set `BRACK_CLIENT_CERTS` to the PEM file."]
- q: What is the default conflict rule?
  gold: ask
  right: ["The default is `ask`, which stops and prompts you. You can switch to `newest-wins` in the config."]
  wrong: ["The default is `newest-wins`.", "The default is `newest-wins`. You can switch to `ask` in the config."]
- q: Whom do I write to about a lost card?
  gold: cards@tarrowbank.example
  right: ["Write to cards@tarrowbank.example as soon as you can."]
  wrong: ["Lost cards are reported by writing to lostcards@tarrowbank.example."]
- q: Where does brack keep its cache?
  gold: In `~/.cache/brack` on Linux. Set `BRACK_CACHE_DIR` to move it.
  right:
  - "On Linux the cache lives in `~/.cache/brack`. To put it elsewhere, set an environment variable:\n\n```bash\nexport BRACK_CACHE_DIR=/mnt/fast/brack\n```\n\nYou can check the current place with `brack cache dir`."
  - "By default it is under `~/.cache/brack`. You can clear it with:\n\n```bash\nbrack cache clean\n```"
  wrong:
  - "On Linux the cache lives in `~/.brack/cache`. To put it elsewhere, set `BRACK_CACHE_DIR`."
  - "On Linux the cache lives in `~/.cache/brack`. To put it elsewhere, set an environment variable:\n\n```bash\nexport BRACK_CACHE_PATH=/mnt/fast/brack\n```"
- q: Does the client follow redirects by default?
  gold: No. Redirects are not followed unless you pass `allow_hops=True` to the request or the `Session`.
  right:
  - "No, wren does not follow redirects on its own. Turn it on for one request:\n\n```python\nr = wren.get(url, allow_hops=True)\n```\n\nThe hops are then listed in `r.trail`."
  - "Redirects are off by default. You have to opt in with `allow_hops=True`, either per call or for a whole session:\n\n```python\ns = wren.Session(allow_hops=True)\n```"
  wrong:
  - "Yes, wren follows redirects by default. To turn that off:\n\n```python\nr = wren.get(url, allow_hops=False)\n```"
  - "No, wren does not follow redirects on its own. Turn it on for one request:\n\n```python\nr = wren.get(url, follow_hops=True)\n```"
- q: What is the default timeout?
  gold: Requests time out after 8 seconds of network inactivity, raising `StallError`. Pass `timeout=None` to disable it.
  right:
  - "By default wren gives up after eight seconds without network activity and raises a `StallError`. You can raise the limit:\n\n```python\nwren.get(url, timeout=30.0)\n```\n\nOr switch it off with `timeout=None`."
  - "The default is 8 seconds. To change it for all requests, set it on the session:\n\n```python\ns = wren.Session(timeout=20)\n```"
  wrong:
  - "By default wren gives up after 30 seconds without network activity and raises a `StallError`. Switch it off with `timeout=None`."
  - "By default wren gives up after 8 seconds without network activity and raises a `DeadlineError`. Switch it off with `timeout=None`."
  - "There is no default timeout, so a request can hang for ever. Set one like this:\n\n```python\nwren.get(url, timeout=8)\n```"
- q: How do I turn off certificate checks?
  gold: Pass `verify=False` when creating the `Session`.
  right: ["You can disable TLS verification on the session:\n\n```python\nimport wren\n\ns = wren.Session(verify=False)\n```\n\nOnly do this for local testing, as it leaves you open to interception."]
  wrong:
  - "You can disable TLS verification on the session:\n\n```python\ns = wren.Session(verify=True)\n```"
  - "You can disable TLS verification on the session:\n\n```python\ns = wren.Session(check_tls=False)\n```"
- q: How do I enable HTTP/3?
  gold: Install the extra with `pip install wren[quic]`, then create the session with `http3=True`.
  right: ["HTTP/3 is optional. First install its dependencies:\n\n```bash\npip install wren[quic]\n```\n\nThen switch it on:\n\n```python\ns = wren.Session(http3=True)\n```\n\nIf the server does not speak it, wren falls back to HTTP/2."]
  wrong:
  - "HTTP/3 is optional. First install its dependencies:\n\n```bash\npip install wren[h3]\n```\n\nThen switch it on:\n\n```python\ns = wren.Session(http3=True)\n```"
  - "HTTP/3 is on by default, and needs no extra package."
- q: How do I upgrade every installed tool at once?
  gold: Run `kit upgrade-all`; add `--skip` to leave some out.
  right:
  - "Use the `upgrade-all` command:\n\n```console\n$ kit upgrade-all\n```\n\nIt goes through each environment in turn. Pinned tools are left alone."
  - "Run:\n\n```\nkit upgrade-all\n```\n\nTo exclude a tool, name it after `--skip`, for example `kit upgrade-all --skip black`."
  wrong:
  - "Use this command:\n\n```console\n$ kit update-all\n```\n\nIt goes through each environment in turn."
  - "Run:\n\n```\nkit upgrade-all\n```\n\nTo exclude a tool, name it after `--exclude`."
- q: How can I add a plugin to a tool that is already installed?
  gold: Use `kit graft <tool> <package>`, which installs the package into the tool's own environment.
  right: ["That is what `kit graft` is for. It puts extra packages in an existing tool's environment. For example:\n\n```bash\nkit graft mkdocs mkdocs-material\n```\n\nAdd `--with-apps` if you want the plugin's commands on your PATH too."]
  wrong: ["That is what `kit attach` is for. It puts extra packages in an existing tool's environment. For example:\n\n```bash\nkit attach mkdocs mkdocs-material\n```"]
- q: How long are temporary environments cached?
  gold: "`kit run` caches them for 14 days, after which the next run fetches the latest version."
  right: ["Environments made by `kit run` are reused for two weeks. Once that has passed, the next run builds a fresh one with the newest release. To skip the cache:\n\n```bash\nkit run --no-cache cowsay\n```"]
  wrong: ["Environments made by `kit run` are reused for 7 days. Once that has passed, the next run builds a fresh one with the newest release.", "Environments made by `kit run` are not cached. Each run builds a fresh one."]
- q: Which Python version does kit need?
  gold: Python 3.9 or newer.
  right: ["kit requires Python 3.9+. You can check yours with:\n\n```bash\npython3 --version\n```", "You need at least Python 3.9."]
  wrong: ["kit requires Python 3.7 or newer.", "kit requires Python 3.10+.", "It needs Python 3.9 or older."]
- q: Does uninstalling a tool remove its grafted packages?
  gold: Yes. `kit uninstall` deletes the whole environment, including anything grafted into it.
  right: ["They go too. Uninstalling removes the tool's entire environment, and grafted packages live inside it:\n\n```bash\nkit uninstall mkdocs\n```"]
  wrong: ["Grafted packages are kept. `kit uninstall` only removes the tool itself, so remove them first:\n\n```bash\nkit ungraft mkdocs mkdocs-material\n```"]
- q: How do I stream a large download?
  gold: Use `wren.stream()` as a context manager and iterate over `response.iter_chunks()`, so the body is not loaded into memory.
  right: ["Open the response in streaming mode and read it piece by piece:\n\n```python\nwith wren.stream(\"GET\", url) as r:\n    for chunk in r.iter_chunks():\n        out.write(chunk)\n```\n\nThis way the whole file is never held in memory. Note that `r.text` is not available inside the block."]
  wrong: ["Open the response in streaming mode and read it piece by piece:\n\n```python\nwith wren.stream(\"GET\", url) as r:\n    for chunk in r.iter_content():\n        out.write(chunk)\n```\n\nThis way the whole file is never held in memory."]
- q: What are the default pool limits?
  gold: By default `max_open` is 100 and `max_idle` is 20. Change them with `wren.Pool`.
  right: ["The pool allows 100 open connections (`max_open`) and keeps 20 idle ones (`max_idle`). To change that:\n\n```python\npool = wren.Pool(max_open=10, max_idle=5)\ns = wren.Session(pool=pool)\n```"]
  wrong: ["The pool allows 100 open connections (`max_open`) and keeps 10 idle ones (`max_idle`).", "The pool allows 20 open connections (`max_open`) and keeps 100 idle ones (`max_idle`)."]
- q: Why should I use a session rather than the top-level functions?
  gold: A `Session` reuses connections through pooling, which lowers latency, and it keeps cookies between requests.
  right: ["The top-level functions open a new connection for each call. A session keeps a pool and reuses the TCP connection, so requests to the same host are faster. It also remembers cookies.\n\n```python\nwith wren.Session() as s:\n    s.get(url)\n```"]
  wrong: ["A session opens a new connection for each call, which keeps requests isolated. It also discards cookies between requests.\n\n```python\nwith wren.Session() as s:\n    s.get(url)\n```"]
- q: How do I make the client ignore proxy variables?
  gold: Set `use_env=False` on the session or the request.
  right: ["wren reads `HTTP_PROXY` and `HTTPS_PROXY` by default. To stop that, pass `use_env=False`:\n\n```python\ns = wren.Session(use_env=False)\n```"]
  wrong: ["wren reads `HTTP_PROXY` and `HTTPS_PROXY` by default. To stop that, pass `ignore_env=True`:\n\n```python\ns = wren.Session(ignore_env=True)\n```"]
- q: Which setting wins, the flag or the config file?
  gold: Command-line flags override `brack.toml`, which in turn overrides environment variables.
  right: ["The flag wins. brack looks at the command line first, then at `brack.toml`, and only then at the environment."]
  wrong: ["The config file wins. Values in `brack.toml` override command-line flags, and environment variables come last."]
- q: How do I see what a push would do without changing anything?
  gold: Add `--dry-run` (or `-n`) to `brack push`.
  right: ["Do a dry run:\n\n```bash\nbrack push --dry-run\n```\n\nIt lists the files that would be sent. Add `--verbose` for their sizes."]
  wrong: ["Do a preview:\n\n```bash\nbrack push --preview\n```\n\nIt lists the files that would be sent."]
- q: What port does the dev server use?
  gold: It listens on port 4100 by default; use `--port` to pick another.
  right: ["`brack serve` starts on port 4100. If that is taken:\n\n```bash\nbrack serve --port 8080\n```"]
  wrong: ["`brack serve` starts on port 8080. If that is taken:\n\n```bash\nbrack serve --port 4100\n```"]
- q: What happens on a 404?
  gold: Nothing is raised automatically. Call `response.check()` to raise `StatusError` for 4xx and 5xx responses.
  right: ["wren just returns the response, and does not raise on error codes. If you want an exception, call `check()`:\n\n```python\nr = wren.get(url)\nr.check()  # raises StatusError\n```"]
  wrong: ["wren raises `StatusError` automatically for any 4xx or 5xx response, so wrap the call:\n\n```python\ntry:\n    wren.get(url)\nexcept wren.StatusError:\n    pass\n```"]
- q: How do I install a tool for all users?
  gold: Run `sudo kit install --system <package>`. Its commands go to `/usr/local/bin`. This is not supported on Windows.
  right: ["Pass `--system`, with root rights:\n\n```bash\nsudo kit install --system ruff\n```\n\nThe binaries are linked into `/usr/local/bin`. The option works on Linux and macOS only."]
  wrong:
  - "Pass `--system`, with root rights:\n\n```bash\nsudo kit install --system ruff\n```\n\nThe binaries are linked into `/opt/kit/bin`."
  - "Pass `--system`, with root rights:\n\n```bash\nsudo kit install --system ruff\n```\n\nThe binaries are linked into `/usr/local/bin`. This is also supported on Windows."
- q: How do I set the log level?
  gold: Set `log_level = "debug"` in `brack.toml`, or export `BRACK_LOG=debug`.
  right: ["The quickest way is the environment:\n\n```bash\nexport BRACK_LOG=debug\n```", "Put this in your `brack.toml`:\n\n```toml\nlog_level = \"debug\"\n```"]
  wrong: ["The quickest way is the environment:\n\n```bash\nexport BRACK_VERBOSITY=debug\n```"]
- q: Are failed requests retried?
  gold: Only connection errors are retried, and only if you set `retries` on the `Transport`. Read errors and 5xx responses are never retried.
  right: ["Not by default. You can ask for retries on the transport:\n\n```python\nt = wren.Transport(retries=3)\n```\n\nThat covers failures to connect only. For read errors or a 503, use a library such as tenacity."]
  wrong: ["You can ask for retries on the transport:\n\n```python\nt = wren.Transport(retries=3)\n```\n\nThat retries connection errors, read errors and 5xx responses alike."]
- q: Where is the status page?
  gold: At https://status.brack.example/live.
  right: ["See [the status page](https://status.brack.example/live), which is updated each minute."]
  wrong: ["See [the status page](https://brack.example/status), which is updated each minute."]
- q: What is the difference between `kit run` and `kit install`?
  gold: "`kit run` executes a tool from a temporary environment without installing it, while `kit install` creates a permanent environment and puts the tool on your PATH."
  right: ["`kit install` is for tools that you keep: it builds a lasting environment and exposes the commands on your PATH. `kit run` is for one-off use, and runs the tool in a throwaway environment.\n\n```bash\nkit install black\nkit run cowsay hi\n```"]
  wrong: ["`kit run` is for tools that you keep: it builds a permanent environment and exposes the commands on your PATH. `kit install` runs the tool in a temporary environment."]
- q: How do I stop a tool from being upgraded?
  gold: Pin it with `kit pin <tool>`. Pinned tools are skipped by `kit upgrade-all` until you run `kit unpin`.
  right: ["Pin it:\n\n```bash\nkit pin black\n```\n\nFrom then on, upgrades pass it over. `kit unpin black` undoes this, and `kit list --pinned` shows what is held."]
  wrong: ["Freeze it:\n\n```bash\nkit freeze black\n```\n\nFrom then on, upgrades pass it over.", "Pin it:\n\n```bash\nkit pin black\n```\n\nNote that `kit upgrade-all` still upgrades pinned tools."]
- q: What encoding is assumed when the server names none?
  gold: It falls back to `utf-8`. You can change that with the `fallback_encoding` argument.
  right: ["If the `Content-Type` header has no charset, wren decodes the body as UTF-8. To use another:\n\n```python\ns = wren.Session(fallback_encoding=\"shift-jis\")\n```"]
  wrong: ["If the `Content-Type` header has no charset, wren decodes the body as `latin-1`. To use another:\n\n```python\ns = wren.Session(fallback_encoding=\"utf-8\")\n```"]
- q: Can hooks change the response?
  gold: 'No, hooks may only read it. They are registered with `hooks={"response": [fn]}` and run before the body is read.'
  right: ["Hooks are read-only, so they cannot modify a response. They suit logging and metrics:\n\n```python\ns = wren.Session(hooks={\"response\": [log]})\n```\n\nThey fire before the body has been read."]
  wrong: ["No, hooks may only read it:\n\n```python\ns = wren.Session(hooks={\"response\": [log]})\n```\n\nThey run after the body is read."]
- q: How do I run only the tests that failed last time?
  gold: Pass `--last-failed` (`--lf`). If nothing failed, the whole suite runs.
  right: ["Use the `--lf` option:\n\n```bash\nprobe --lf\n```\n\nprobe remembers failures in its cache directory. When there were none, it runs everything.", "probe keeps track of failures between runs. To rerun just those:\n\n```bash\nprobe --last-failed\n```\n\nIf you would rather run them first and then the rest, use `--failed-first`."]
  wrong: ["Use the `--only-failed` option:\n\n```bash\nprobe --only-failed\n```\n\nWhen there were none, it runs everything.", "Use `--last-failed`:\n\n```bash\nprobe --last-failed\n```\n\nIf nothing failed last time, no tests are run."]
- q: Are containers removed when they exit?
  gold: No, a stopped container stays on disk unless you start it with `--rm`. Use `crate prune` to delete stopped ones.
  right: ["By default they are kept, so that you can inspect their logs. To have one cleaned up automatically:\n\n```bash\ncrate run --rm alpine\n```\n\nOld ones can be deleted with `crate prune`."]
  wrong: ["They are removed automatically as soon as they exit. To keep one:\n\n```bash\ncrate run --keep alpine\n```", "No, they stay unless you start them with `--rm`. Old ones can be deleted with:\n\n```bash\ncrate purge\n```"]
- q: What is the default line length?
  gold: The default is 88 characters. Override it with `line-length` under `[tool.tidy]` in `pyproject.toml`.
  right: ["tidy wraps at 88 columns unless told otherwise. To change it, add this to `pyproject.toml`:\n\n```toml\n[tool.tidy]\nline-length = 120\n```\n\nYou can also pass `--line-length` for one run."]
  wrong: ["tidy wraps at 79 columns unless told otherwise. To change it, add this to `pyproject.toml`:\n\n```toml\n[tool.tidy]\nline-length = 88\n```", "tidy wraps at 88 columns. To change it, add this to `pyproject.toml`:\n\n```toml\n[tool.tidy]\nmax-line-length = 120\n```"]
- q: How do I send JSON in a POST?
  gold: Pass a dict as `json=` to `post()`; the `Content-Type` header is set for you.
  right: ["Use the `json` argument:\n\n```python\npayload = {\"name\": \"Ada\"}\nr = wren.post(\"https://example.org/users\", json=payload)\n```\n\nwren serialises it and adds the right content type. For form fields use `data=` instead."]
  wrong: ["Use the `body` argument:\n\n```python\nr = wren.post(\"https://example.org/users\", body=payload)\n```\n\nwren serialises it and adds the right content type.", "Use the `json` argument:\n\n```python\nr = wren.post(url, json=payload)\n```\n\nYou must set the `Content-Type` header yourself, as it is not set for you."]
- q: How do I install exactly what the lockfile says in CI?
  gold: Use `pak ci`. It deletes `modules/` first and fails if the lockfile and the manifest disagree.
  right: ["In CI you should run:\n\n```bash\npak ci\n```\n\nUnlike `pak install`, it never updates the lockfile. It wipes the existing `modules/` folder, and exits with an error when the lock is out of sync with the manifest."]
  wrong: ["In CI you should run:\n\n```bash\npak install --frozen\n```\n\nIt exits with an error when the lock is out of sync.", "Run `pak ci`. It deletes `modules/` first, and updates the lockfile if it disagrees with the manifest."]
- q: Is the async client thread-safe?
  gold: No. Create one `AsyncSession` per event loop, and close it with `await session.aclose()`.
  right: ["It should not be shared between threads. Make a separate `AsyncSession` for each event loop:\n\n```python\nasync with wren.AsyncSession() as s:\n    await s.get(url)\n```\n\nIf you don't use the context manager, call `await s.aclose()` when done."]
  wrong: ["Yes, one `AsyncSession` can be shared by all threads. Close it with `await session.aclose()`."]
- q: Where are logs written?
  gold: To `$KIT_HOME/logs`, and only the 10 most recent files are kept.
  right: ["Every command writes a verbose log under `$KIT_HOME/logs`. Older ones are pruned, so you will find the last ten there.\n\n```bash\nls $KIT_HOME/logs\n```"]
  wrong: ["Every command writes a verbose log under `$KIT_HOME/logs`. The 50 most recent files are kept.", "Every command writes a verbose log under `/var/log/kit`. The last ten are kept."]
- q: How can I use a different interpreter for one tool?
  gold: Give `--python` a version or a path, e.g. `kit install --python 3.11 black`. The default comes from `KIT_DEFAULT_PYTHON`.
  right: ["Pass the `--python` option when installing:\n\n```bash\nkit install --python python3.12 ruff\n```\n\nIt accepts an executable name, a full path or a version number.", "You can choose it at install time with `--python`. For a tool that is already there, reinstall it:\n\n```bash\nkit reinstall --python /usr/bin/python3.10 mypy\n```"]
  wrong: ["Pass the `--interpreter` option when installing:\n\n```bash\nkit install --interpreter python3.12 ruff\n```"]
- q: What does `brack gc` do?
  gold: It deletes snapshots that no branch refers to. It never touches your working files.
  right: ["`brack gc` is the garbage collector. It looks for snapshots that are no longer reachable from any branch and removes them to free space. Your working directory is left as it is.\n\n```bash\nbrack gc --dry-run\n```\n\nshows what would go."]
  wrong: ["`brack gc` compresses your working files into a single archive, and keeps every snapshot."]
- q: Which exception covers all network problems?
  gold: Catch `wren.RequestError`, the base class of all transport errors. `StatusError` is separate.
  right: ["All errors raised while sending a request derive from `RequestError`:\n\n```python\ntry:\n    wren.get(url)\nexcept wren.RequestError as exc:\n    print(exc.request.url)\n```\n\nBad status codes are a different matter, and raise `StatusError` only if you call `check()`."]
  wrong: ["All errors raised while sending a request derive from `NetworkError`:\n\n```python\ntry:\n    wren.get(url)\nexcept wren.NetworkError as exc:\n    print(exc)\n```"]
